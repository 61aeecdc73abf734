#include "command_line.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

int next_option(int argc, char **argv, const struct option *options, const char *help) {
  argv[0] = program_invocation_short_name; /* getopt_long starts its messages with this. */
  int index = 0;
  int code = getopt_long(argc, argv, "h", options, &index);
  if (code == 'h') fputs(help, stdout);
  if (code == 'V') printf("%s %s\n", program_invocation_short_name, xlagpu_version());
  if (code == 'h' || code == 'V') exit(finish_output(EXIT_DONE));
  if (code == '?') {
    print_message("--help lists the options");
    exit(EXIT_BAD_INPUT);
  }
  if (code != -1 && optarg && !*optarg) {
    print_message("--%s has an empty value", options[index].name);
    exit(EXIT_BAD_INPUT);
  }
  return code;
}

bool parse_whole_number(const char *text, uint64_t *out_number) {
  char *end = NULL;
  errno = 0;
  *out_number = strtoull(text, &end, 10);
  return isdigit((unsigned char)*text) && !*end && !errno;
}
