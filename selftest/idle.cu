// A kernel that is built for one architecture at a time, to be loaded on another.
extern "C" __global__ void idle() {}
