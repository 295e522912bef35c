//! A Git checkout in a scratch folder, with the real kubectl and helm on `PATH`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tenantry_testbed::{Process, programs};

use crate::Run;

pub(crate) const ORIGIN: &str = "https://git.example.invalid/fleet.git";

pub(crate) struct Checkout {
    pub root: PathBuf,
    /// Holds the checkout, and what a test puts outside it.
    pub scratch: TempDir,
    pub has_programs: bool,
}

impl Checkout {
    pub(crate) fn empty(origin: &str) -> anyhow::Result<Self> {
        let scratch = tempfile::tempdir()?;
        let checkout = Self { root: scratch.path().join("repo"), scratch, has_programs: false };
        fs::create_dir(&checkout.root)?;
        checkout.git("init -q")?;
        checkout.git(&format!("remote add origin {origin}"))?;
        Ok(checkout)
    }

    /// Of plain files, which need no program.
    pub(crate) fn plain(files: &str) -> anyhow::Result<Self> {
        let checkout = Self::empty(ORIGIN)?;
        checkout.write(files)?;
        Ok(checkout)
    }

    pub(crate) fn of(files: &str) -> anyhow::Result<Self> {
        Self::plain(files)?.with_programs()
    }

    pub(crate) fn with_programs(self) -> anyhow::Result<Self> {
        programs::pinned("helm")?;
        Ok(Self { has_programs: true, ..self })
    }

    /// Each file starts with a line `=== NAME`.
    pub(crate) fn write(&self, files: &str) -> anyhow::Result<()> {
        for (name, text) in
            format!("\n{files}").split("\n=== ").filter_map(|file| file.split_once('\n'))
        {
            let path = self.root.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
            fs::write(path, format!("{text}\n"))?;
        }
        Ok(())
    }

    pub(crate) fn copy_from(&self, folder: &Path) -> anyhow::Result<()> {
        Process::output(Process::command("cp", &self.root).arg("-R").arg(folder.join(".")).arg("."))
            .map(drop)
    }

    pub(crate) fn git(&self, arguments: &str) -> anyhow::Result<String> {
        let mut command = Process::command("git", &self.root);
        Process::output(
            command
                .args(["-c", "user.name=A", "-c", "user.email=a@example.org"])
                .args(arguments.split(' ')),
        )
    }

    pub(crate) fn commit(&self) -> anyhow::Result<()> {
        self.git("add -A").and_then(|_| self.git("commit -qm change")).map(drop)
    }

    /// The arguments are split at spaces.
    pub(crate) fn run(&self, arguments: &str) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenantry"));
        if self.has_programs {
            programs::add_to_path(&mut command).expect("the programs are installed");
        }
        Run::of(command.args(arguments.split(' ')).current_dir(&self.root))
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        let run = self.run(&format!("{arguments} --format json"));
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{arguments}: {}", run.stderr))
    }

    /// `question` is FROM, TO and further flags. The files are the whole checkout.
    #[track_caller]
    pub(crate) fn verdict(&self, question: &str) -> String {
        self.json(&format!("reach {question} -f ."))["verdict"]
            .as_str()
            .expect("a verdict")
            .to_owned()
    }
}

/// A Deployment whose pods have its name as their label `app`. `name` may be `namespace/name`.
pub(crate) fn workload(name: &str) -> String {
    let (namespace, name) =
        name.split_once('/').map_or((String::new(), name), |(namespace, name)| {
            (format!(", namespace: {namespace}"), name)
        });
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}{namespace}}}\nspec: {{template: {{metadata: {{labels: {{app: {name}}}}}}}}}"
    )
}

/// A NetworkPolicy `fence` for all pods of a namespace, or of the one that it is rendered into.
pub(crate) fn fence(namespace: &str, ingress: &str) -> String {
    let namespace =
        if namespace.is_empty() { String::new() } else { format!(", namespace: {namespace}") };
    format!(
        "---\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: fence{namespace}}}\nspec:\n  podSelector: {{}}\n  ingress: [{ingress}]"
    )
}

/// A rule that admits a namespace on one port.
pub(crate) fn admit(namespace: &str, port: &str) -> String {
    format!(
        "{{from: [{{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}}}], ports: [{{port: {port}}}]}}"
    )
}
