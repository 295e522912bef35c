//! Sizes as a Workload stores them, for readers and for the meter's next start.
//!
//! `tenantry.io/<resource key>.state` is `measured`, `held` or `unknown`. The last two come with
//! `.reason` and `.since`, and a hold that will end with `.waiting-since`. A measured size carries
//! no time, or every poll would be a write.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tenantry_controller::{Object, Quantity};

use super::Measure;
use super::size::{Size, Unconfirmed};
use crate::source::SourceKind;

const BUCKET_ANNOTATION: &str = "tenantry.io/bucket";

type Annotations = BTreeMap<String, String>;

fn annotation(measure: Measure, field: &str) -> String {
    format!("tenantry.io/{}.{field}", measure.resource_key())
}

pub(super) fn write(
    bucket: Option<&str>,
    sizes: impl IntoIterator<Item = (Measure, Size)>,
    annotations: &mut Annotations,
    resources: &mut BTreeMap<String, Quantity>,
) {
    annotations.extend(bucket.map(|name| (BUCKET_ANNOTATION.to_owned(), name.to_owned())));
    for (measure, size) in sizes {
        let key = measure.resource_key().to_owned();
        resources.extend(size.bytes().map(|bytes| (key, Quantity::bytes(bytes))));
        let mut set = |field, value| annotations.insert(annotation(measure, field), value);
        set("state", size.state().to_owned());
        if let Some(unconfirmed) = size.unconfirmed() {
            set("reason", unconfirmed.cause.name().to_owned());
            set("since", format!("{:.0}", unconfirmed.since));
            if let Some(start) = unconfirmed.waiting_since {
                set("waiting-since", format!("{start:.3}"));
            }
        }
    }
}

/// What a Workload says of its bucket.
#[derive(Clone, Debug)]
pub(crate) struct Recorded {
    bucket: Option<String>,
    sizes: [RecordedSize; 2],
}

#[derive(Clone, Copy, Debug)]
struct RecordedSize {
    bytes: Option<u64>,
    is_measured: bool,
    unconfirmed: Option<Unconfirmed>,
}

impl Recorded {
    pub(crate) fn read(annotations: &Annotations, resources: &Value) -> Self {
        let read = |measure: Measure| {
            let get = |field| annotations.get(&annotation(measure, field)).map(String::as_str);
            let time = |field| get(field)?.parse::<Timestamp>().ok();
            let cause = get("reason").and_then(|name| name.parse().ok());
            let quantity = Quantity::deserialize(&resources[measure.resource_key()]).ok();
            RecordedSize {
                bytes: quantity.and_then(Quantity::to_u64),
                is_measured: get("state") == Some("measured"),
                unconfirmed: cause.zip(time("since")).map(|(cause, since)| Unconfirmed {
                    cause,
                    since,
                    waiting_since: time("waiting-since"),
                }),
            }
        };
        Self { bucket: annotations.get(BUCKET_ANNOTATION).cloned(), sizes: Measure::ALL.map(read) }
    }

    /// The sizes to go on from, unless they are another bucket's. A size that says nothing of its
    /// state is Cozystack's: it is held, for the cause in `fresh`, until it has been measured.
    pub(super) fn resume(&self, bucket: Option<&str>, fresh: Unconfirmed) -> Option<[Size; 2]> {
        let is_same = self.bucket.is_none() || self.bucket.as_deref() == bucket;
        is_same.then_some(self.sizes.map(|size| match size.bytes {
            Some(bytes) if size.is_measured => Size::Measured(bytes),
            Some(bytes) => Size::Held(bytes, size.unconfirmed.unwrap_or(fresh)),
            None => Size::Unknown(size.unconfirmed.unwrap_or(fresh)),
        }))
    }
}

/// How far a reader can trust the sizes on a bucket's Workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BucketSize {
    Measured,
    /// Cozystack's meter wrote it, which does not say whether a size is current.
    Unstated,
    /// The first of the sizes that is held or unknown.
    InDoubt {
        resource: &'static str,
        held: Option<Quantity>,
        /// The reason, and since when. Cozystack's meter gives none.
        why: Option<(&'static str, Timestamp)>,
    },
}

impl BucketSize {
    /// `None` for a Workload of anything but a bucket.
    pub fn on(workload: &Object) -> Option<Self> {
        SourceKind::of_workload(&workload.metadata.name)
            .filter(|&kind| kind == SourceKind::Bucket)?;
        let resources =
            workload.fields.get("status").map_or(&Value::Null, |status| &status["resources"]);
        let recorded = Recorded::read(&workload.metadata.annotations, resources);
        // Not every store reports a physical size.
        let is_stated =
            |measure| workload.metadata.annotation(&annotation(measure, "state")).is_some();
        let lacks_physical = is_stated(Measure::Logical) && !is_stated(Measure::Physical);
        let mut sizes =
            Measure::ALL.into_iter().zip(recorded.sizes).take(if lacks_physical { 1 } else { 2 });
        Some(match sizes.find(|(_, size)| !size.is_measured || size.bytes.is_none()) {
            None => Self::Measured,
            Some((_, RecordedSize { bytes: Some(_), unconfirmed: None, .. })) => Self::Unstated,
            Some((measure, size)) => Self::InDoubt {
                resource: measure.resource_key(),
                held: size.bytes.map(Quantity::bytes),
                why: size
                    .unconfirmed
                    .map(|unconfirmed| (unconfirmed.cause.name(), unconfirmed.since)),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::minute;
    use crate::sizes::size::Cause;

    #[test]
    fn every_state_is_read_back_as_it_was_written() {
        let waiting = Unconfirmed {
            cause: Cause::FellToZero,
            since: minute(1),
            waiting_since: Some(minute(2)),
        };
        let fresh = Unconfirmed::new(Cause::NotYetMeasured, minute(9));
        for sizes in [
            [Size::Measured(0), Size::Held(2000, waiting)],
            [Size::Unknown(Unconfirmed::new(Cause::Timeout, minute(3))), Size::Measured(5 << 30)],
        ] {
            let (mut annotations, mut resources) = Default::default();
            write(Some("b"), Measure::ALL.into_iter().zip(sizes), &mut annotations, &mut resources);
            let recorded = Recorded::read(&annotations, &json!(resources));
            assert_eq!(recorded.resume(Some("b"), fresh), Some(sizes));
            assert_eq!(recorded.resume(Some("another"), fresh), None);
        }
    }

    #[test]
    fn a_size_that_cozystack_wrote_is_held_until_it_is_measured() {
        let fresh = Unconfirmed::new(Cause::NotYetMeasured, minute(9));
        let recorded = Recorded::read(&Annotations::new(), &json!({"s3-storage-bytes": "1Ki"}));
        assert_eq!(
            recorded.resume(Some("b"), fresh),
            Some([Size::Held(1024, fresh), Size::Unknown(fresh)])
        );
    }
}
