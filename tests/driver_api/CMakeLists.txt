# Lists every constant, type and field of types.h in declared.inc, so that none can be forgotten.
set(types ${PROJECT_SOURCE_DIR}/driver_api/types.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${types})
file(READ ${types} text)
string(REPLACE ";" "," text "${text}")
string(REGEX REPLACE "/\\*([^*]|\\*[^/])*\\*/" "" text "${text}")

set(declared "")
string(REGEX MATCHALL "#define CU[A-Z0-9_]+|CU[A-Z0-9_]+ =" constants "${text}")
foreach(constant IN LISTS constants)
  string(REGEX MATCH "CU[A-Z0-9_]+" constant "${constant}")
  string(APPEND declared "CONSTANT(${constant})\n")
endforeach()

# Incomplete structs, whose lines have no `*`, have no size.
string(REGEX MATCHALL "\n(}|typedef [a-z0-9_ ]+|typedef struct [^\n]*\\*) ?[A-Za-z0-9_]+," types "${text}")
foreach(type IN LISTS types)
  string(REGEX REPLACE ".*[ *]([A-Za-z0-9_]+),$" "\\1" type "${type}")
  string(APPEND declared "TYPE(${type})\n")
endforeach()

string(REGEX MATCHALL "typedef (struct|union) [A-Za-z0-9_]+ {(\n [^\n]*)*" records "${text}")
foreach(record IN LISTS records)
  string(REGEX REPLACE "^typedef [a-z]+ ([A-Za-z0-9_]+).*" "\\1" type "${record}")
  # The fields of a named inner struct are covered by its size.
  string(REGEX REPLACE "struct {[^}]*}|\\[[0-9]+\\]" "" record "${record}")
  string(REGEX MATCHALL "[A-Za-z0-9_]+," fields "${record}")
  foreach(field IN LISTS fields)
    string(APPEND declared "FIELD(${field} ${type})\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT declared.inc CONTENT "${declared}")

xlagpu_add_test(driver-api SOURCES ours.c theirs.c)
target_include_directories(test-driver-api PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
if(CUDA_INCLUDE_DIR)
  target_include_directories(test-driver-api SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  target_compile_definitions(test-driver-api PRIVATE HAS_CUDA_HEADER)
endif()
