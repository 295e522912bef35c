/// Why the meter records an Event. All are warnings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    BucketMetricsUnavailable,
    BucketSeriesMissing,
    BucketSizeFellToZero,
    BucketGatewaysDisagree,
    InvalidObject,
    InvalidResourcesAnnotation,
    MonitorsOverlap,
    NameShortened,
    WorkloadRefused,
}

impl tenantry_controller::Reason for Reason {
    fn name(&self) -> &'static str {
        match self {
            Self::BucketMetricsUnavailable => "BucketMetricsUnavailable",
            Self::BucketSeriesMissing => "BucketSeriesMissing",
            Self::BucketSizeFellToZero => "BucketSizeFellToZero",
            Self::BucketGatewaysDisagree => "BucketGatewaysDisagree",
            Self::InvalidObject => "InvalidObject",
            Self::InvalidResourcesAnnotation => "InvalidResourcesAnnotation",
            Self::MonitorsOverlap => "MonitorsOverlap",
            Self::NameShortened => "NameShortened",
            Self::WorkloadRefused => "WorkloadRefused",
        }
    }
}
