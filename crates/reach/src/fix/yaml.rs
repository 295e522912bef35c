//! A fix as a YAML file, ready for `kubectl apply`.

use std::fmt::Write;

use super::manifest::Manifest;
use super::rules::Fix;
use crate::answer::Answer;
use crate::cluster::Cluster;
use crate::model::error::Error;
use crate::model::policy::Direction;

/// Leaves room, in a name's 253 characters, for the prefix and the numbers.
const MAX_STEM_LENGTH: usize = 200;

impl Fix {
    /// The policies, named after the question and never as a policy in the cluster is.
    ///
    /// With an obstacle there are only comments: half a path opened is exposure without use.
    pub fn to_yaml(&self, cluster: &Cluster, answer: &Answer) -> Result<String, Error> {
        let mut yaml = String::new();
        let mut comment = |lead: &str, text: &str| {
            // A line break in a file's name would end the comment.
            let _ = writeln!(
                yaml,
                "# {lead} {}",
                text.replace(|c: char| c.is_control() || (c.is_whitespace() && c != ' '), " ")
            );
        };
        if self.obstacles().next().is_some() {
            self.obstacles()
                .for_each(|obstacle| comment("No policy can open this path:", obstacle));
            return Ok(yaml);
        }
        self.unknowns().for_each(|unknown| comment("The verdict will still depend on", unknown));

        for manifest in self.policies_under_free_names(cluster, &stem(answer)) {
            let failed = |error| {
                Error::Unanswerable(format!("the policy cannot be written as YAML: {error}"))
            };
            yaml.push_str("---\n");
            yaml.push_str(&serde_saphyr::to_string(&manifest).map_err(failed)?);
        }
        Ok(yaml)
    }

    fn policies_under_free_names(&self, cluster: &Cluster, stem: &str) -> Vec<Manifest> {
        let mut attempts = (1..usize::MAX).map(|attempt| {
            let suffix = if attempt == 1 { String::new() } else { format!("-{attempt}") };
            self.policies(|direction| match direction {
                Direction::Egress => format!("allow-{stem}{suffix}"),
                Direction::Ingress => format!("admit-{stem}{suffix}"),
            })
        });
        attempts
            .find(|manifests| !manifests.iter().any(|manifest| manifest.would_replace_in(cluster)))
            .unwrap_or_default()
    }
}

fn stem(answer: &Answer) -> String {
    let to = answer.to.strip_prefix("svc/").unwrap_or(&answer.to);
    let to = to.split_once(".svc.").map_or(to, |(service, _)| service).trim_end_matches(".svc");
    let port = answer.port.map_or(String::new(), |port| port.to_string().replace("/TCP", ""));
    let text = format!("{} to {to} {port}", answer.from).to_ascii_lowercase();
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut stem = words.join("-");
    stem.truncate(MAX_STEM_LENGTH);
    stem.trim_end_matches('-').to_owned()
}
