//! The connections that a change to the files opens and closes, in each overlay.

use std::cell::Cell;
use std::fmt::{self, Display};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};
use tenantry_findings::{Format, Report};
use tenantry_manifests::{Input, Object, Overlay, Rendered, Skipped};
use tenantry_paths::check::has_subject;
use tenantry_reach::{
    Changes, Cluster, Cni, Diff, ListedConnection, Peers, Resource, Settings, Verdict,
};

/// A report is held in memory, and as a comment it shares 65,536 characters with the findings.
const MAX_REPORT_ROWS: usize = 40;
const MAX_REPORT_ITEMS: usize = 10_000;

/// One overlay, before and after.
struct Pair {
    name: String,
    old: Cluster,
    new: Cluster,
    peers: Peers,
    has_other_policies: bool,
    has_other_unread: bool,
}

/// It is worked out as it is printed: [`Comparison::verdict`] is of what has been.
pub struct Comparison {
    pairs: Vec<Pair>,
    verdict: Cell<Verdict>,
}

impl Comparison {
    /// `underneath` is what both are applied to.
    pub fn new(
        old: &Rendered,
        new: &Rendered,
        underneath: &[Resource],
        settings: &Settings,
    ) -> Self {
        let nothing = Overlay::default();
        let counterpart = |overlay: &Overlay, others: &'_ Rendered| {
            others
                .overlays
                .iter()
                .position(|other| other.name == overlay.name || others.overlays.len() == 1)
        };
        let kept = new.overlays.iter().map(|overlay| {
            (counterpart(overlay, old).map_or(&nothing, |index| &old.overlays[index]), overlay)
        });
        let mut pairs: Vec<_> = kept.collect();
        for overlay in &old.overlays {
            if !pairs.iter().any(|(paired, _)| std::ptr::eq(*paired, overlay)) {
                pairs.push((
                    overlay,
                    counterpart(overlay, new).map_or(&nothing, |index| &new.overlays[index]),
                ));
            }
        }
        // Several that have become one are each compared with it.
        if new.overlays.len() == 1 && pairs.len() > 1 {
            pairs.retain(|(old, _)| !old.name.is_empty());
        }
        let pairs = pairs.into_iter().map(|(old, new)| Pair::new(old, new, underneath, settings));
        Self { pairs: pairs.collect(), verdict: Cell::new(Verdict::Deny) }
    }

    /// For `check --base`. Where neither side has a policy, everything is open and nothing is said.
    pub fn add_to(
        report: &mut Report,
        [old, new]: [&Rendered; 2],
        settings: &Settings,
        format: Format,
    ) {
        if !old.overlays.iter().chain(&new.overlays).any(|overlay| has_subject(&overlay.input)) {
            return;
        }
        let comparison = Self::new(old, new, &[], settings);
        report.count_checked(
            "workloads",
            comparison.pairs.iter().map(|pair| pair.peers.workload_count()).max().unwrap_or(0),
        );
        match format {
            Format::Text { .. } => report.connections = Some(comparison.text().to_string().into()),
            Format::Markdown => {
                report.connections = Some(comparison.markdown(MAX_REPORT_ROWS).to_string().into());
            }
            Format::Json => report.connections = Some(comparison.abridged_json()),
            Format::Sarif | Format::Github => {
                let [opened, closed] = [Changes::Opened, Changes::Closed].map(|changes| {
                    comparison
                        .pairs
                        .iter()
                        .map(|pair| pair.diff().listed(changes).count())
                        .sum::<usize>()
                });
                report.coverage.notes.push(format!("Connections that the change opens: {opened}; that it closes: {closed}. --format markdown lists them."));
            }
        }
    }

    fn abridged_json(&self) -> Value {
        let diffs: Vec<_> = self.pairs.iter().map(|pair| (pair, pair.diff())).collect();
        let mut is_complete = true;
        let [opened, closed] = [Changes::Opened, Changes::Closed].map(|changes| {
            let mut all = Listed(&diffs, changes).items();
            let shown = json!(all.by_ref().take(MAX_REPORT_ITEMS).collect::<Vec<_>>());
            is_complete &= all.next().is_none();
            shown
        });
        is_complete &= !diffs.iter().any(|(pair, diff)| self.note(pair, diff));
        json!({"opened": opened, "closed": closed, "is_complete": is_complete})
    }

    /// The clusters after the change.
    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.pairs.iter().map(|pair| &pair.new)
    }

    /// Whether either side has a workload, so that there is something to compare.
    pub fn has_workloads(&self) -> bool {
        self.pairs
            .iter()
            .any(|pair| !pair.old.has_no_pods() || !pair.new.has_no_pods() || pair.has_other_unread)
    }

    /// `allow` if a connection opens or closes, and `depends` if the change is to something whose
    /// effect is not known.
    pub fn verdict(&self) -> Verdict {
        self.verdict.get()
    }

    /// Notes what a listing has shown. Returns whether the change may do more than that.
    fn note(&self, pair: &Pair, diff: &Diff<'_>) -> bool {
        let is_unsure = pair.has_other_unread || (pair.has_other_policies && diff.unsure() > 0);
        let own = if diff.has_changes() {
            Verdict::Allow
        } else if is_unsure {
            Verdict::Depends
        } else {
            Verdict::Deny
        };
        self.verdict.set(self.verdict.get().min(own));
        is_unsure
    }

    pub fn text(&self) -> impl Display {
        self.each(|f, name, diff| {
            if !name.is_empty() {
                writeln!(f, "== {name}")?;
            }
            write!(f, "{}", diff.text())
        })
    }

    /// For a pull request's comment. Its tables have at most `rows` rows in all.
    pub fn markdown(&self, rows: usize) -> impl Display {
        self.each(move |f, name, diff| {
            write!(f, "{}", diff.markdown(name, rows / (2 * self.pairs.len())))
        })
    }

    fn each(
        &self,
        write: impl Fn(&mut fmt::Formatter<'_>, &str, &Diff<'_>) -> fmt::Result,
    ) -> impl Display {
        fmt::from_fn(move |f| {
            for (number, pair) in self.pairs.iter().enumerate() {
                if number > 0 {
                    writeln!(f)?;
                }
                let diff = pair.diff();
                let written = write(f, &pair.name, &diff);
                if self.note(pair, &diff) {
                    writeln!(
                        f,
                        "The change is also to what is not rendered or not evaluated, which may open or close more."
                    )?;
                }
                written?;
            }
            Ok(())
        })
    }
}

/// The fields `opened` and `closed`.
impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let diffs: Vec<_> = self.pairs.iter().map(|pair| (pair, pair.diff())).collect();
        let mut map = serializer.serialize_map(None)?;
        let written = map.serialize_entry("opened", &Listed(&diffs, Changes::Opened));
        let written =
            written.and_then(|()| map.serialize_entry("closed", &Listed(&diffs, Changes::Closed)));
        let unsure = diffs.iter().filter(|(pair, diff)| self.note(pair, diff)).count();
        written?;
        map.serialize_entry("is_complete", &(unsure == 0))?;
        map.end()
    }
}

struct Listed<'a>(&'a [(&'a Pair, Diff<'a>)], Changes);

/// Something of one overlay, with that overlay's name if there are several.
#[derive(serde::Serialize)]
pub struct InOverlay<'a, T> {
    #[serde(flatten)]
    pub item: T,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub overlay: &'a str,
}

impl<'a> Listed<'a> {
    fn items(&self) -> impl Iterator<Item = InOverlay<'a, ListedConnection<'a>>> + use<'a> {
        let changes = self.1;
        self.0.iter().flat_map(move |(pair, diff)| {
            diff.listed(changes).map(|item| InOverlay { item, overlay: &pair.name })
        })
    }
}

impl Serialize for Listed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.items())
    }
}

impl Pair {
    fn new(old: &Overlay, new: &Overlay, underneath: &[Resource], settings: &Settings) -> Self {
        let resources =
            [old, new].map(|overlay| [underneath, &Resource::read_all(&overlay.input)].concat());
        // The first Cilium policy does not change what the cluster runs.
        let has_cilium = resources.iter().flatten().any(Resource::is_cilium_policy);
        let settings = Settings {
            cni: settings.cni.or(has_cilium.then_some(Cni::Cilium)),
            ..settings.clone()
        };
        let [before, after] = resources.map(|resources| Cluster::new(resources, settings.clone()));
        let (old_policies, new_policies) = (policies(&old.input), policies(&new.input));
        let is_same = |(one, other): (&Object, &Object)| one.node().is_same_as(other.node());
        Self {
            name: if new.name.is_empty() { &old.name } else { &new.name }.clone(),
            peers: Peers::of(&[&before, &after]),
            old: before,
            new: after,
            has_other_policies: old_policies.len() != new_policies.len()
                || !old_policies.iter().zip(&new_policies).all(is_same),
            has_other_unread: unread(&old.input) != unread(&new.input),
        }
    }

    fn diff(&self) -> Diff<'_> {
        Diff::new(&self.old, &self.new, &self.peers)
    }
}

fn policies(input: &Input) -> Vec<Object> {
    let mut policies: Vec<_> =
        input.objects().filter(|object| object.kind().ends_with("Policy")).collect();
    policies.sort_by(|one, other| {
        (one.kind(), one.namespace(), one.name()).cmp(&(
            other.kind(),
            other.namespace(),
            other.name(),
        ))
    });
    policies
}

/// What is known of each thing that was skipped, without where it is.
fn unread(input: &Input) -> Vec<(Option<&str>, &str)> {
    let contents = input
        .skipped
        .iter()
        .map(|Skipped { contents, .. }| (contents.namespace.as_deref(), &*contents.text));
    let mut contents: Vec<_> = contents.collect();
    contents.sort_unstable();
    contents
}
