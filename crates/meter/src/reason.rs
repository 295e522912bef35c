/// Why the meter records an Event. All are warnings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub(crate) enum Reason {
    BucketMetricsUnavailable,
    BucketSeriesMissing,
    BucketSizeFellToZero,
    BucketVolumeServerMissing,
    BucketGatewaysDisagree,
    InvalidObject,
    InvalidResourcesAnnotation,
    MonitorsOverlap,
    NameShortened,
    WorkloadRefused,
}

impl tenantry_controller::Reason for Reason {
    fn name(&self) -> &'static str {
        self.into()
    }
}
