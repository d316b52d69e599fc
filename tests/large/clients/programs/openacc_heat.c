// Spreads heat along a rod with OpenACC, and checks the result against the same loops on the host.
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 2000, STEPS = 5 };

static void spread(double *after, const double *before, int offload) {
#pragma acc parallel loop if (offload) present(after [0:CELLS], before [0:CELLS])
  for (int cell = 1; cell < CELLS - 1; cell++)
    after[cell] = (before[cell - 1] + 2 * before[cell] + before[cell + 1]) / 4;
}

// Every value is a short binary fraction, so the order of the sum does not matter.
static double simulate(double *rod, int offload) {
  static double spare[CELLS];
  double energy = 0;
  for (int cell = 0; cell < CELLS; cell++)
    rod[cell] = spare[cell] = cell % 7;
#pragma acc data if (offload) copy(rod [0:CELLS]) copyin(spare)
  {
    for (int step = 0; step < STEPS; step++) {
      spread(spare, rod, offload);
      spread(rod, spare, offload);
    }
#pragma acc parallel loop if (offload) present(rod [0:CELLS]) reduction(+ : energy)
    for (int cell = 0; cell < CELLS; cell++)
      energy += rod[cell];
  }
  return energy;
}

static void cool_in_place(double *rod) {
#pragma acc parallel loop deviceptr(rod) // the mistake
  for (int cell = 0; cell < CELLS; cell++)
    rod[cell] /= 2;
}

int main(int count, char **arguments) {
  static double expected[CELLS], found[CELLS];
  int wrong = simulate(expected, 0) != simulate(found, 1);
  for (int cell = 0; cell < CELLS; cell++)
    wrong |= expected[cell] != found[cell];
  if (count > 1 && arguments[1][0] == 'm')
    cool_in_place(found);
  puts(wrong ? "wrong" : "right");
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
