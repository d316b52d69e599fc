// A program that LD_PRELOAD cannot reach.
int main(void) {
  return 0;
}
