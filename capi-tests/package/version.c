/* Succeeds where the package, its headers and the library that was loaded are one release. */
#include <stdio.h>
#include <string.h>

#include <dnnl.h>
#include <oneapi/dnnl/dnnl_version_hash.h>

int main(void) {
    const dnnl_version_t *loaded = dnnl_version();
    char version[64];
    snprintf(version, sizeof version, "%d.%d.%d", loaded->major, loaded->minor, loaded->patch);
    printf("loaded %s (%s)\n", version, loaded->hash);
    return strcmp(version, PACKAGE_VERSION) || strcmp(loaded->hash, DNNL_VERSION_HASH);
}
