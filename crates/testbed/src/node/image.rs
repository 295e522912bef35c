//! Container images put together from local programs: no registry, and no container engine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use serde_json::{Value, json};

use crate::{Process, programs, sandbox, workspace_root};

pub struct Image {
    /// The image's file system, to which anything may be added.
    pub root: PathBuf,
    /// Such as `Entrypoint` and `User`, as in an OCI image's configuration.
    pub config: Value,
}

impl Image {
    /// With this binary as `/tenantry`, and no other file or folder.
    pub fn only(binary: &Path) -> anyhow::Result<Self> {
        let root = sandbox::folder("image")?.join("root");
        fs::create_dir(&root)?;
        fs::copy(binary, root.join("tenantry"))?;
        Ok(Self { root, config: json!({"Entrypoint": ["/tenantry"], "User": "65532:65532"}) })
    }

    pub fn empty() -> anyhow::Result<Self> {
        let root = sandbox::folder("image")?.join("root");
        for folder in ["bin", "lib", "tmp"] {
            fs::create_dir_all(root.join(folder))?;
        }
        fs::set_permissions(root.join("tmp"), fs::Permissions::from_mode(0o1777))?;
        Ok(Self { root, config: json!({"Env": ["PATH=/bin"]}) })
    }

    /// With a shell and the usual tools.
    pub fn busybox() -> anyhow::Result<Self> {
        let image = Self::empty()?;
        let busybox = programs::debian_root().join("bin/busybox");
        fs::copy(&busybox, image.root.join("bin/busybox"))?;
        for tool in Process::output(Command::new(busybox).arg("--list"))?
            .lines()
            .filter(|&tool| tool != "busybox")
        {
            symlink("busybox", image.root.join("bin").join(tool))?;
        }
        Ok(image)
    }

    /// What the Dockerfile makes of this binary, such as [`crate::cargo::static_tenantry`].
    pub fn tenantry(binary: &Path) -> anyhow::Result<Self> {
        let root = sandbox::folder("image")?.join("root");
        let mut lay_out = Command::new(workspace_root().join("image-root.sh"));
        Process::output(lay_out.arg(binary).arg(&root))?;
        let program = "/usr/local/bin/tenantry";
        let config =
            json!({"Entrypoint": [program], "Env": ["PATH=/usr/local/bin"], "User": "65532:65532"});
        Ok(Self { root, config })
    }

    pub fn etcd() -> anyhow::Result<Self> {
        let image = Self::empty()?;
        image.add_program(&programs::newest("etcd")?)?;
        Ok(image)
    }

    /// The server, its clients and a shell. The user `postgres` has the id 999.
    pub fn postgres() -> anyhow::Result<Self> {
        let image = Self::busybox()?;
        for program in ["postgres", "initdb", "psql", "pg_dump", "pg_restore"] {
            image.add_program(&programs::pinned(program)?)?;
        }
        let data = ["share", "lib/plpgsql.so", "lib/dict_snowball.so"];
        let mut copy = Command::new("cp");
        copy.current_dir(programs::conda_prefix()).args(["-a", "--parents"]);
        Process::output(copy.args(data).arg(&image.root))?;
        // The programs look for those where they were installed. That may be below /tmp, which a
        // pod's volume hides, so they are given another path of the same length.
        let installed =
            programs::conda_prefix().canonicalize()?.into_os_string().into_encoded_bytes();
        let other = format!("/{}", "p".repeat(installed.len() - 1));
        for program in ["bin/postgres", "bin/initdb"].map(|program| image.root.join(program)) {
            let mut bytes = fs::read(&program)?;
            for start in 0..bytes.len() {
                if bytes[start] == b'/' && bytes[start..].starts_with(&installed) {
                    bytes[start..][..other.len()].copy_from_slice(other.as_bytes());
                }
            }
            fs::write(program, bytes)?;
        }
        symlink("/", image.root.join(&other[1..]))?;
        fs::create_dir_all(image.root.join("etc"))?;
        fs::write(image.root.join("etc/passwd"), "postgres:x:999:999::/tmp:/bin/sh\n")?;
        Ok(image)
    }

    /// The server, its clients and a shell.
    pub fn mariadb() -> anyhow::Result<Self> {
        let (image, usr) = (Self::busybox()?, programs::debian_root().join("usr"));
        for program in [
            "sbin/mariadbd",
            "bin/mariadb",
            "bin/mariadb-dump",
            "bin/mariadb-install-db",
            "bin/my_print_defaults",
            "bin/resolveip",
        ] {
            image.add_program(&usr.join(program))?;
        }
        Process::output(
            Command::new("cp")
                .current_dir(usr)
                .args(["-a", "--parents", "share/mysql"])
                .arg(&image.root),
        )?;
        symlink("/", image.root.join("usr"))?;
        symlink("bin", image.root.join("sbin"))?;
        Ok(image)
    }

    pub fn mongodb() -> anyhow::Result<Self> {
        let image = Self::empty()?;
        for program in ["mongod", "mongodump", "mongorestore"] {
            image.add_program(&programs::pinned(program)?)?;
        }
        Ok(image)
    }

    /// Adds a program to `/bin`, and the libraries that it loads to `/lib`.
    pub fn add_program(&self, program: &Path) -> anyhow::Result<()> {
        let target = self.root.join("bin").join(program.file_name().context("no file name")?);
        // It may be a link to busybox, which a copy would write through.
        let _ = fs::remove_file(&target);
        fs::copy(program, target)?;
        // ldd fails for a static program, which needs nothing.
        for line in Process::output(
            Command::new("ldd").arg(program).env("LD_LIBRARY_PATH", programs::debian_libraries()),
        )
        .unwrap_or_default()
        .lines()
        {
            let Some((found, _)) = line.trim().rsplit_once(" (") else { continue };
            let (name, source) = found.split_once(" => ").unwrap_or((found, found));
            // Only the loader is named by its whole path.
            let target =
                self.root.join(name.strip_prefix('/').map_or(format!("lib/{name}"), Into::into));
            if source.starts_with('/') && !target.exists() {
                fs::create_dir_all(target.parent().context("no folder")?)?;
                fs::copy(source, target)?;
            }
        }
        Ok(())
    }

    /// Writes the image as `docker save` would, and returns the file.
    pub(super) fn archive(&self, name: &str) -> anyhow::Result<PathBuf> {
        let folder = sandbox::folder("archive")?;
        let run = |program, arguments: &[&str]| {
            Process::output(Process::command(program, &folder).args(arguments))
        };
        let root = self.root.to_string_lossy();
        run("tar", &["-C", &root, "--owner=0", "--group=0", "-cf", "layer.tar", "."])?;
        let digest = run("sha256sum", &["layer.tar"])?;
        let config = json!({
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "os": "linux",
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest:.64}")]},
        });
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
        fs::write(folder.join("config.json"), config.to_string())?;
        fs::write(folder.join("manifest.json"), manifest.to_string())?;
        run(
            "tar",
            &["--remove-files", "-cf", "image.tar", "manifest.json", "config.json", "layer.tar"],
        )?;
        Ok(folder.join("image.tar"))
    }
}
