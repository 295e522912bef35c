//! The objects that have a controller deploy others, and the running of what they ask for.

use super::checkout::Checkout;
use super::job::{Context, Deployment, Job, Known, Output, Release, title, unrendered};
use super::nodes::is_unknown_value;
use super::{application_set, argo, files, flux, helm, kustomize};
use crate::object::Object;

/// Whether a file's text could hold one, or one of their sources.
pub(super) fn may_be_in(text: &str) -> bool {
    text.contains(".fluxcd.io/") || text.contains("argoproj.io/")
}

/// One that was listed from a cluster is none: what it has deployed is in the list too.
pub(super) fn is_deployer(object: &Object) -> bool {
    let kinds = [
        flux::is_kustomization,
        flux::is_release,
        argo::is_application,
        application_set::is_application_set,
    ];
    kinds.iter().any(|is_kind| is_kind(object)) && object.node().at(&["metadata", "uid"]).is_none()
}

pub(super) fn deployments(
    deployer: &Object,
    known: Known<'_>,
    checkout: &Checkout,
) -> Vec<Deployment> {
    let node = deployer.node();
    if argo::is_application(deployer) {
        return argo::deployments(node, checkout);
    } else if !application_set::is_application_set(deployer) {
        return vec![flux::deployment(deployer, known, checkout)];
    }
    match application_set::applications(node, checkout) {
        Ok(applications) => applications
            .iter()
            .flat_map(|application| argo::deployments(application, checkout))
            .collect(),
        Err(why) => {
            let namespace = node.text_at(&["spec", "template", "spec", "destination", "namespace"]);
            let namespace = namespace.filter(|name| !name.contains("{{")).map(str::to_owned);
            vec![Deployment { namespace, ..Deployment::new(title(deployer), node, Err(why)) }]
        }
    }
}

/// A failure is among what the output has skipped.
pub(super) fn run(deployment: &Deployment, context: &Context<'_>) -> Output {
    let mut output = match &deployment.job {
        Ok(Job::Kustomize { folder, edits }) => kustomize::render(folder, edits, context),
        Ok(Job::Files { folder, files }) => files::render(folder, files, &context.checkout),
        Ok(Job::Chart(release)) => run_release(release, context),
        Err(why) => Output::failed(why.clone()),
    };
    if let Some(failure) = output.failure.take() {
        let gap = |namespace: &Option<String>| {
            unrendered(&deployment.title, &failure.why, &deployment.written, namespace.as_deref())
        };
        output.skipped.extend(failure.namespaces.iter().map(gap));
    }
    for object in output.objects.iter_mut().chain(&mut output.generated) {
        if let Some(variables) = &deployment.variables {
            *object = variables.apply(object);
        }
        if let Some(namespace) = &deployment.namespace {
            *object = object.in_namespace(namespace);
        }
    }
    for skipped in &mut output.skipped {
        let namespace = skipped.contents.namespace.take().or(deployment.namespace.clone());
        skipped.contents.namespace = namespace.filter(|name| !is_unknown_value(name));
    }
    output.objects.extend(deployment.extra.iter().cloned());
    output
}

fn run_release(release: &Release, context: &Context<'_>) -> Output {
    let mut output = helm::render(release, context);
    for edits in
        release.post_renderers.iter().filter(|_| !output.objects.is_empty()).collect::<Vec<_>>()
    {
        let patched = kustomize::patch(&output.objects, edits, &release.chart, context);
        if let Some(failure) = patched.failure {
            return Output { referenced: output.referenced, ..Output::failed(failure.why) };
        }
        output.objects = patched.objects;
    }
    output
}
