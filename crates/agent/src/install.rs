//! Copies the agent into a volume, so that it can run in a database's own image.

use std::path::Path;
use std::{fs, io};

/// Where the binary is in tenantry's image.
pub const PROGRAM: &str = "/usr/local/bin/tenantry";
/// Where Debian and its derivatives keep the public CAs.
const PUBLIC_CAS: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Writes `tenantry`, `ca-certificates.crt` and `passwd` into the folder. The last names the
/// current user, without which PostgreSQL's `initdb` does not run.
pub fn install(folder: &Path) -> io::Result<()> {
    fs::copy(std::env::current_exe()?, folder.join("tenantry"))?;
    if Path::new(PUBLIC_CAS).is_file() {
        fs::copy(PUBLIC_CAS, folder.join("ca-certificates.crt"))?;
    }
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    fs::write(folder.join("passwd"), format!("tenantry:x:{user}:{group}::/tmp:/bin/sh\n"))
}
