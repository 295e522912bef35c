use std::time::Duration;

use tenantry_controller::{Context, Election, Key, duration};

#[derive(clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the flags' names")]
pub(super) struct ElectionArgs {
    /// Act only while holding a Lease, so that replicas can stand by. A dry run takes no Lease
    #[arg(long, env = "TENANTRY_LEADER_ELECT", value_name = "BOOL", default_value = "false")]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    leader_elect: bool,

    /// The Lease, as NAME or NAMESPACE/NAME. The namespace defaults to the pod's or the context's
    #[arg(long, env = "TENANTRY_LEADER_ELECT_LEASE", value_name = "LEASE")]
    #[arg(default_value = "tenantry", value_parser = parse_lease)]
    leader_elect_lease: Key,

    /// How long a leader that has gone silent is waited for
    #[arg(long, env = "TENANTRY_LEADER_ELECT_DURATION", value_name = "DURATION")]
    #[arg(default_value = "15s", value_parser = parse_duration)]
    leader_elect_duration: Duration,
}

impl ElectionArgs {
    pub(super) fn enter(&self, context: &Context, own_namespace: &str) -> Option<Election> {
        let lease = &self.leader_elect_lease;
        let lease = Key::new(lease.scope().unwrap_or(own_namespace), lease.name.clone());
        (self.leader_elect && !context.writer.is_dry_run())
            .then(|| Election::enter(context, lease, self.leader_elect_duration))
    }
}

fn parse_lease(text: &str) -> Result<Key, &'static str> {
    Key::parse(text).ok_or("expected NAME or NAMESPACE/NAME, in lower case")
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(2)..=Duration::from_mins(2);
    Some(duration::parse(text)?)
        .filter(|duration| allowed.contains(duration))
        .ok_or_else(|| "must be from 2s to 2m".into())
}
