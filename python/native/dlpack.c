/* Reads and makes the capsules of the DLPack protocol, in its original and versioned forms. */
#include "native.h"

#define PLAIN_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"

enum { MAJOR_VERSION = 1, MINOR_VERSION = 1, SUBBYTE_PADDED_FLAG = 4 };

typedef struct dlpack_tensor {
  uint64_t address;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, type_bits;
  uint16_t lanes;
  int64_t *shape;
  int64_t *strides; /* In elements; NULL means C order. */
  uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_plain {
  dlpack_tensor tensor;
  void *context;
  void (*release)(struct dlpack_plain *);
} dlpack_plain;

typedef struct dlpack_versioned {
  uint32_t major_version, minor_version;
  void *context;
  void (*release)(struct dlpack_versioned *);
  uint64_t flags;
  dlpack_tensor tensor;
} dlpack_versioned;

/* The capsule stays unconsumed, so the memory is ours for as long as we keep the capsule. */
static PyObject *read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const dlpack_tensor *tensor;
  bool padded = false;
  if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
    const dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    if (versioned->major_version != MAJOR_VERSION) {
      return PyErr_Format(PyExc_BufferError, "unknown DLPack version %u", versioned->major_version);
    }
    tensor = &versioned->tensor;
    padded = versioned->flags & SUBBYTE_PADDED_FLAG;
  } else {
    const dlpack_plain *plain = PyCapsule_GetPointer(capsule, PLAIN_CAPSULE);
    if (!plain) return NULL;
    tensor = &plain->tensor;
  }
  size_t rank = (size_t)tensor->rank;
  unsigned long long address = tensor->address + tensor->byte_offset;
  return Py_BuildValue(
      "K(iii)NN", address, tensor->type_code, padded ? 8 : tensor->type_bits, tensor->lanes,
      xlagpu_python_integers(tensor->shape, rank),
      tensor->strides ? xlagpu_python_integers(tensor->strides, rank) : Py_NewRef(Py_None));
}

typedef struct shared_tensor {
  dlpack_plain plain;
  dlpack_versioned versioned;
  PyObject *owner;
  int64_t shape_and_strides[];
} shared_tensor;

/* A consumer may release from any thread, and after Python has ended. */
static void release_shared(shared_tensor *shared) {
  if (Py_IsInitialized()) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF(shared->owner);
    PyGILState_Release(gil);
  }
  free(shared);
}

static void release_plain(dlpack_plain *plain) { release_shared(plain->context); }
static void release_versioned(dlpack_versioned *versioned) { release_shared(versioned->context); }

/* A consumer renames the capsule when it takes over the duty to release. */
static void release_unconsumed(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, PLAIN_CAPSULE)) {
    release_plain(PyCapsule_GetPointer(capsule, PLAIN_CAPSULE));
  } else if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
    release_versioned(PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE));
  }
}

static PyObject *make_dlpack(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *owner, *shape_and_strides;
  unsigned long long address;
  int versioned;
  dlpack_tensor tensor = {0};
  if (!PyArg_ParseTuple(arguments, "OK(ii)(bbH)O!p", &owner, &address, &tensor.device_type,
                        &tensor.device_id, &tensor.type_code, &tensor.type_bits, &tensor.lanes,
                        &PyTuple_Type, &shape_and_strides, &versioned)) {
    return NULL;
  }
  Py_ssize_t count = PyTuple_Size(shape_and_strides);
  shared_tensor *shared = malloc(sizeof *shared + ((size_t)count * sizeof(int64_t)));
  if (!shared) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) {
    shared->shape_and_strides[i] = PyLong_AsLongLong(PyTuple_GetItem(shape_and_strides, i));
  }
  tensor.address = address;
  tensor.rank = (int32_t)(count / 2);
  tensor.shape = shared->shape_and_strides;
  tensor.strides = shared->shape_and_strides + tensor.rank;
  shared->plain = (dlpack_plain){tensor, shared, release_plain};
  shared->versioned =
      (dlpack_versioned){MAJOR_VERSION, MINOR_VERSION, shared, release_versioned, 0, tensor};
  shared->owner = Py_NewRef(owner);
  PyObject *capsule = NULL;
  if (!PyErr_Occurred()) {
    capsule = versioned ? PyCapsule_New(&shared->versioned, VERSIONED_CAPSULE, release_unconsumed)
                        : PyCapsule_New(&shared->plain, PLAIN_CAPSULE, release_unconsumed);
  }
  if (!capsule) release_shared(shared);
  return capsule;
}

PyMethodDef xlagpu_python_dlpack_functions[] = {
    {"read_dlpack", read_dlpack, METH_O, NULL},
    {"make_dlpack", make_dlpack, METH_VARARGS, NULL},
    {0},
};
