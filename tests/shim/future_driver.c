// A driver under another name, with a form of cuMemAlloc that the shim does not know.
#include <stdio.h>
#include <string.h>

int cuInit(__attribute__((unused)) unsigned flags) {
  return 0;
}

int cuMemAlloc_v9(void) {
  puts("cuMemAlloc_v9");
  return 0;
}

int cuNovelty(void) {
  puts("cuNovelty");
  return 0;
}

int cuGetProcAddress_v2(const char *name, void **function) {
  *function = strcmp(name, "cuMemAlloc") == 0  ? (void *)cuMemAlloc_v9
              : strcmp(name, "cuNovelty") == 0 ? (void *)cuNovelty
                                               : (void *)cuGetProcAddress_v2;
  return 0;
}

int cuTensorMapEncodeIm2colWide(long a, long b, long c, long d, long e, long f, long g, long h,
                                long i, long j, long k, long l, long m, long n, long o, long p) {
  long all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p};
  for (size_t at = 0; at < sizeof all / sizeof *all; at++)
    printf("%ld ", all[at]);
  return 1;
}

int cuTexRefSetMipmapLevelClamp(long texture, float lowest, float highest) {
  printf("%ld %g %g\n", texture, lowest, highest);
  return 0;
}
