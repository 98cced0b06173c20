static __global__ void write_to(int *address) {
    *address = 1;
}

extern "C" void write_to_an_illegal_address() {
    write_to<<<1, 1>>>((int *)64);
}
