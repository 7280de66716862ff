/// As a memory's handle: no storage yet.
#define DNNL_MEMORY_NONE (NULL)

/// As a memory's handle: the library allocates the storage, and owns it.
#define DNNL_MEMORY_ALLOCATE ((void *)SIZE_MAX)
