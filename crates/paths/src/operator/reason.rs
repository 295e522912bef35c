//! The reasons of a SharedService's Events and conditions.

use crate::survey::State;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    Path(State),
    ClaimIgnored,
    EndpointUnresolved,
    InvalidSpec,
    PolicyNameTaken,
    PolicyRefused,
    ProbeFailed,
    ProbeNotRun,
    NoConsumers,
    AllAllowed,
    SomeUnsure,
    SomeBlocked,
    ClusterNotSeen,
    AllPassed,
    SomeWithoutCredentials,
    SomeUntested,
    SomeFailed,
}

impl tenantry_controller::Reason for Reason {
    fn name(&self) -> &'static str {
        match self {
            Self::Path(State::Open) => "PathOpen",
            Self::Path(State::Opened) => "PathOpened",
            Self::Path(State::Depends) => "PathDepends",
            Self::Path(State::Blocked) => "PathBlocked",
            Self::ClaimIgnored => "ClaimIgnored",
            Self::EndpointUnresolved => "EndpointUnresolved",
            Self::InvalidSpec => "InvalidSpec",
            Self::PolicyNameTaken => "PolicyNameTaken",
            Self::PolicyRefused => "PolicyRefused",
            Self::ProbeFailed => "ProbeFailed",
            Self::ProbeNotRun => "ProbeNotRun",
            Self::NoConsumers => "NoConsumers",
            Self::AllAllowed => "AllAllowed",
            Self::SomeUnsure => "SomeUnsure",
            Self::SomeBlocked => "SomeBlocked",
            Self::ClusterNotSeen => "ClusterNotSeen",
            Self::AllPassed => "AllPassed",
            Self::SomeWithoutCredentials => "SomeWithoutCredentials",
            Self::SomeUntested => "SomeUntested",
            Self::SomeFailed => "SomeFailed",
        }
    }

    fn is_warning(&self) -> bool {
        !matches!(self, Self::Path(state) if state.works())
    }
}
