//! One look at one object: what has been read, and what should be done about it.
//!
//! What a job needs to read depends on what it has read: class, strategy, application, child. So
//! a decision asks as it goes. A question that has no answer yet halts it; the operator fetches
//! the answer and runs it again from the start. The decision stays a pure function of the answers.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::Value;
use tenantry_controller::{Action, ApiError, Event, Key, Object, Subject, Write};
use tenantry_paths::{Ca, CaError, Tenant, Unavailable};

use crate::reason::{Reason, Why, quoted};
use crate::settings::Settings;
use crate::store::{Access, Look, Sight};

pub(crate) type Flow<T> = Result<T, Halt>;

#[derive(Debug)]
pub(crate) enum Halt {
    Ask(Box<Question>),
    /// Look again later, until the deadline.
    Wait(Why),
    /// A wait for tenantry's own read of the bucket, which has a deadline of its own.
    Busy(Why),
    Fail(Why),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Question {
    Get(&'static ApiResource, Key),
    /// In a namespace, by a label selector. Either may be empty.
    List(&'static ApiResource, String, String),
    /// The namespaced resource that serves a group and kind.
    Discover(String, String),
    /// A namespace's paths. With a time, as a probe since then has found them.
    Paths(String, Option<Timestamp>),
    Ca(Ca),
    Bucket(Access, Look),
    /// Whether the API server would take this write.
    Rehearse(Write),
}

#[derive(Clone)]
pub(crate) enum Answer {
    Objects(Result<Vec<Rc<Object>>, ApiError>),
    Resource(Result<Option<&'static ApiResource>, ApiError>),
    Paths(Result<Tenant, Unavailable>),
    Ca(Result<String, CaError>),
    Bucket(Sight),
    Rehearsal(Result<(), ApiError>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    Write(Write),
    /// Tidying up: if the API server refuses it, the rest goes ahead.
    Attempt(Write),
    /// Deletes an object from the bucket.
    Remove(Access, String),
}

#[derive(Debug, Default)]
pub(crate) struct Decision {
    /// In order. One that fails stops the rest.
    pub effects: Vec<Effect>,
    /// Sent once every effect has been had.
    pub notices: Vec<Event>,
    pub again: Option<Duration>,
}

/// A write of this pass that failed.
pub(crate) struct Refusal {
    pub write: Write,
    pub error: ApiError,
}

impl Refusal {
    /// For the owner of the object that wanted the write.
    pub(crate) fn message(&self) -> String {
        let Self { write, error } = self;
        let cause = match error.code {
            Some(400 | 403 | 422) => quoted(&error.to_string()),
            Some(404) => "it, or its CRD, is not there".to_owned(),
            Some(409) => "another write came first".to_owned(),
            _ => "the API server does not answer".to_owned(),
        };
        let (verb, kind, name) = (write.action.verb(), &write.resource.kind, &write.key.name);
        format!("cannot {verb} the {kind} {name}: {cause}")
    }

    pub(crate) fn halt(&self) -> Halt {
        match self.error.code {
            Some(400 | 422) => Reason::ChildRefused.fail(self.message()),
            Some(403 | 404) => Reason::ChildRefused.wait(self.message()),
            _ => Reason::ApiError.wait(self.message()),
        }
    }
}

pub(crate) struct Pass<'a> {
    pub settings: &'a Settings,
    /// In whole seconds, as the API server stores times.
    pub now: Timestamp,
    /// With one, a decision only reports it.
    pub refusal: Option<Refusal>,
    answers: Vec<(Question, Answer)>,
    decision: RefCell<Decision>,
}

/// The answer to a question, or a halt that asks it.
macro_rules! ask {
    ($pass:ident, $question:expr, $variant:ident) => {{
        let question = $question;
        match $pass.answers.iter().find(|(asked, _)| *asked == question) {
            Some((_, Answer::$variant(answer))) => Ok(answer.clone()),
            _ => Err(Halt::Ask(Box::new(question))),
        }
    }};
}

impl<'a> Pass<'a> {
    pub(crate) fn new(settings: &'a Settings, now: Timestamp) -> Self {
        let now = tenantry_controller::condition::whole_seconds(now);
        Self { settings, now, refusal: None, answers: Vec::new(), decision: RefCell::default() }
    }

    pub(crate) fn learn(&mut self, question: Question, answer: Answer) {
        self.answers.push((question, answer));
    }

    /// Takes what has been decided so far.
    pub(crate) fn take(&self) -> Decision {
        self.decision.take()
    }

    pub(crate) fn get(&self, kind: &'static ApiResource, key: &Key) -> Flow<Option<Rc<Object>>> {
        // A name comes from a tenant, and goes into a URL.
        if !tenantry_controller::names::is_object_name(&key.name) {
            return Ok(None);
        }
        let found = ask!(self, Question::Get(kind, key.clone()), Objects)?;
        Ok(found.map_err(|error| unreadable(&kind.plural, &error))?.pop())
    }

    pub(crate) fn list(
        &self,
        kind: &'static ApiResource,
        namespace: &str,
        selector: &str,
    ) -> Flow<Vec<Rc<Object>>> {
        ask!(self, Question::List(kind, namespace.to_owned(), selector.to_owned()), Objects)?
            .map_err(|error| unreadable(&kind.plural, &error))
    }

    pub(crate) fn discover(&self, group: &str, kind: &str) -> Flow<Option<&'static ApiResource>> {
        ask!(self, Question::Discover(group.to_owned(), kind.to_owned()), Resource)?
            .map_err(|error| unreadable(group, &error))
    }

    pub(crate) fn paths(
        &self,
        namespace: &str,
        since: Option<Timestamp>,
    ) -> Flow<Result<Tenant, Unavailable>> {
        ask!(self, Question::Paths(namespace.to_owned(), since), Paths)
    }

    pub(crate) fn ca(&self, ca: &Ca) -> Flow<Result<String, CaError>> {
        ask!(self, Question::Ca(ca.clone()), Ca)
    }

    pub(crate) fn look(&self, access: &Access, look: Look) -> Flow<Sight> {
        ask!(self, Question::Bucket(access.clone(), look), Bucket)
    }

    pub(crate) fn rehearse(&self, write: &Write) -> Flow<Result<(), ApiError>> {
        ask!(self, Question::Rehearse(write.clone()), Rehearsal)
    }

    pub(crate) fn effect(&self, effect: Effect) {
        self.decision.borrow_mut().effects.push(effect);
    }

    pub(crate) fn write(&self, write: Write) {
        self.effect(Effect::Write(write));
    }

    pub(crate) fn write_all(&self, writes: impl IntoIterator<Item = Write>) {
        self.decision.borrow_mut().effects.extend(writes.into_iter().map(Effect::Write));
    }

    pub(crate) fn attempt(&self, writes: impl IntoIterator<Item = Write>) {
        self.decision.borrow_mut().effects.extend(writes.into_iter().map(Effect::Attempt));
    }

    pub(crate) fn report(&self, kind: &'static ApiResource, object: &Object, why: &Why) {
        let metadata = &object.metadata;
        self.report_on(
            Subject { resource: kind, key: metadata.key(), uid: metadata.uid.clone() },
            why,
        );
    }

    pub(crate) fn report_on(&self, subject: Subject, why: &Why) {
        self.decision.borrow_mut().notices.push(Event::new(subject, &why.reason, &*why.message));
    }

    /// Has the object looked at again, no later than this.
    pub(crate) fn again(&self, after: Duration) {
        let again = &mut self.decision.borrow_mut().again;
        *again = Some(again.map_or(after, |sooner| sooner.min(after)));
    }

    /// How long ago that was; nothing, if it is yet to come.
    pub(crate) fn since(&self, then: Timestamp) -> Duration {
        self.now.duration_since(then).try_into().unwrap_or_default()
    }
}

fn unreadable(what: &str, error: &ApiError) -> Halt {
    Reason::ApiError.wait(match error.code {
        Some(401 | 403) => format!("the operator is not allowed to read {what}"),
        _ => format!("the API server does not answer for {what}"),
    })
}

pub(crate) fn create(kind: &'static ApiResource, key: Key, body: Value, summary: &str) -> Write {
    Write { resource: kind, key, action: Action::Create(body), summary: summary.to_owned() }
}

/// A merge patch that fails if the object has changed since it was read.
pub(crate) fn patch(kind: &'static ApiResource, of: &Object, body: Value, summary: &str) -> Write {
    change(kind, of, Action::Merge(versioned(of, body)), summary)
}

pub(crate) fn set_status(
    kind: &'static ApiResource,
    of: &Object,
    status: &Value,
    summary: &str,
) -> Write {
    let body = versioned(of, serde_json::json!({"status": status}));
    change(kind, of, Action::MergeStatus(body), summary)
}

pub(crate) fn delete(kind: &'static ApiResource, object: &Object, summary: &str) -> Write {
    let (uid, resource_version) =
        (object.metadata.uid.clone(), object.metadata.resource_version.clone());
    change(kind, object, Action::Delete { uid, resource_version }, summary)
}

fn versioned(object: &Object, mut body: Value) -> Value {
    body["metadata"]["resourceVersion"] = object.metadata.resource_version.clone().into();
    body
}

fn change(resource: &'static ApiResource, of: &Object, action: Action, summary: &str) -> Write {
    Write { resource, key: of.metadata.key(), action, summary: summary.to_owned() }
}
