//! The reasons of a SharedService's Events and conditions.

use crate::api::State;

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
pub(super) enum Reason {
    PathOpen,
    PathOpened,
    PathDepends,
    PathBlocked,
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

impl From<State> for Reason {
    fn from(state: State) -> Self {
        match state {
            State::Open => Self::PathOpen,
            State::Opened => Self::PathOpened,
            State::Depends => Self::PathDepends,
            State::Blocked => Self::PathBlocked,
        }
    }
}

impl tenantry_controller::Reason for Reason {
    fn name(&self) -> &'static str {
        self.into()
    }

    fn is_warning(&self) -> bool {
        !matches!(self, Self::PathOpen | Self::PathOpened)
    }
}
