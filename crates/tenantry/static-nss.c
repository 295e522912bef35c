/* Linked into the static binary by build-static.sh.
 *
 * A static glibc still obeys /etc/nsswitch.conf, and loads the modules that it names along with
 * the C library that they were built for, which can crash it. The agent runs in other people's
 * images, so it uses only the two sources that glibc 2.34 and later has built in. */
#include <nss.h>

#if !__GLIBC_PREREQ(2, 34)
#error "the static binary must be built with glibc 2.34 or later"
#endif

__attribute__((constructor)) static void use_built_in_sources(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}
