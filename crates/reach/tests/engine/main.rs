//! The engine, through its public interface.

mod cases;
mod clusters;
mod fixes;
mod properties;
mod questions;
mod routes;
mod tables;

use tenantry_manifests::Input;
use tenantry_reach::{Answer, Cluster, Cni, Error, Resource, Settings, Source};

fn under(cni: Cni) -> Settings {
    Settings { cni: Some(cni), ..Settings::default() }
}

/// From YAML documents, or from lines that each hold one in flow style.
fn resources(text: &str) -> Vec<Resource> {
    let input = Input::from_text("cluster.yaml", text.replace("\n{", "\n--- {"));
    Resource::read_all(&input)
}

fn cluster(cni: Cni, text: &str) -> Cluster {
    Cluster::new(resources(text), under(cni))
}

fn try_ask(cluster: &Cluster, from: &str, to: &str) -> Result<Answer, Error> {
    cluster.ask(&from.parse().expect("a source"), &to.parse().expect("a target"))
}

#[track_caller]
fn ask(cluster: &Cluster, from: &str, to: &str) -> Answer {
    try_ask(cluster, from, to).expect("a verdict")
}

/// What `--fix` prints.
fn fix(cluster: &Cluster, from: &str, to: &str) -> String {
    let source: Source = from.parse().expect("a source");
    let route = cluster.route(&source, &to.parse().expect("a target")).expect("a route");
    route.fix(&source).and_then(|fix| fix.to_yaml(cluster, &ask(cluster, from, to))).expect("a fix")
}
