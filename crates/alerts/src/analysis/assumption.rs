//! What the analysis may take for granted beyond the text of the rules.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assumption {
    /// No sample is NaN or infinite.
    Numbers,
    /// `up` is 0 or 1.
    UpIsBoolean,
    /// Series have the labels that `by` and `on` name.
    NamedLabels,
    /// No ruler adds a label such as `cluster` to what it records.
    NoExternalLabels,
    /// A series without labels pairs only with its like. VictoriaMetrics pairs it with any.
    StrictPairing,
    /// NaN is a value. To VictoriaMetrics it is a gap, and what a filter leaves of a series.
    StrictNan,
    /// Scraped series have `job` and `instance`.
    TargetLabels,
    /// A metric that the input records comes from nowhere else.
    Recorded,
    /// What `rate` is given is never negative.
    Counters,
    /// An instant selector sees no sample older than the look-back.
    Lookback,
    /// A metric named `_bucket` is a classic histogram.
    ClassicBuckets,
    /// A label has no values but those that the server has seen.
    ServerValues,
    /// Series have the labels that they have on the server.
    ServerLabels,
}

impl Assumption {
    /// The least trustworthy first.
    pub(crate) const ALL: [Self; 13] = [
        Self::ServerValues,
        Self::Numbers,
        Self::UpIsBoolean,
        Self::NamedLabels,
        Self::NoExternalLabels,
        Self::StrictPairing,
        Self::StrictNan,
        Self::TargetLabels,
        Self::Recorded,
        Self::Counters,
        Self::Lookback,
        Self::ClassicBuckets,
        Self::ServerLabels,
    ];

    /// Whether it rests on naming or intent, so that no error may.
    pub(crate) fn is_guess(self) -> bool {
        matches!(
            self,
            Self::Numbers
                | Self::UpIsBoolean
                | Self::NamedLabels
                | Self::NoExternalLabels
                | Self::ServerValues
        )
    }

    pub(crate) fn needs_server(self) -> bool {
        matches!(self, Self::ServerValues | Self::ServerLabels)
    }

    pub(crate) fn is_certain_on_prometheus(self) -> bool {
        matches!(self, Self::StrictPairing | Self::StrictNan)
    }

    pub(crate) fn fails_on_victoriametrics(self) -> bool {
        self.is_certain_on_prometheus() || matches!(self, Self::Lookback | Self::ClassicBuckets)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Assumptions(u16);

impl Assumptions {
    pub(crate) const ALL: Self = Self(u16::MAX);

    pub(crate) fn has(self, assumption: Assumption) -> bool {
        self.0 & (1 << assumption as u16) != 0
    }

    pub(crate) fn without(self, assumption: Assumption) -> Self {
        Self(self.0 & !(1 << assumption as u16))
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Assumption> {
        Assumption::ALL.into_iter().filter(move |&assumption| self.has(assumption))
    }
}
