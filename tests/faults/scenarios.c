// usage: scenarios NAME faulty|legal
#include "tests/faults/scenario.h"

#include <string.h>

enum { MAX_SCENARIOS = 128 };

static struct {
  const char *name;
  void (*run)(bool faulty);
} scenarios[MAX_SCENARIOS];
static int count;

void scenario_register(const char *name, void (*run)(bool faulty)) {
  if (count == MAX_SCENARIOS)
    abort();
  scenarios[count].name = name;
  scenarios[count++].run = run;
}

int main(int word_count, char **words) {
  for (int i = 0; word_count == 3 && i < count; i++)
    if (strcmp(words[1], scenarios[i].name) == 0) {
      scenarios[i].run(strcmp(words[2], "faulty") == 0);
      return 0;
    }
  fputs("usage: scenarios NAME faulty|legal\n", stderr);
  return 2;
}
