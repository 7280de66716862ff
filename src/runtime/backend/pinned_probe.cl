// Shows the host that its write was seen here, and at which address.
__kernel void pinned_probe(__global ulong *words) {
    words[0] += 1;
    words[1] = (ulong)words;
}
