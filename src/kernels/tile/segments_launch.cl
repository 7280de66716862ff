// The one work-group that lists segments ahead of a kernel that is not persistent.

KERNEL segments(PARAMETERS) {
    __local uint shared[2 * LISTERS];
    const Args args = ARGUMENTS;
    list_segments(&args, shared);
}
