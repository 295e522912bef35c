use secrecy::SecretString;

use super::leftovers::ABANDONED_AFTER;
use super::*;
use crate::client::Identity;
use crate::secret::{Record, digest};
use crate::{Role, SecretKey};

const HOUR: Duration = Duration::from_hours(1);
const OWNER: &str = "0123456789abcdef";

fn at(minutes: u64) -> Timestamp {
    after(Timestamp::UNIX_EPOCH, Duration::from_mins(minutes))
}

fn config() -> TokenConfig {
    TokenConfig {
        account: "reports".into(),
        role: Role::Viewer,
        secret: SecretKey::new("ns", "grafana", "token").unwrap(),
        rotation: Rotation {
            lifetime: None,
            renew_before: None,
            rotate_after: None,
            overlap: HOUR,
        },
    }
}

/// A token of this Secret's, whose id is the minute of its minting.
fn token(minute: u32, version: &str) -> Token {
    let minted = at(minute.into());
    Token {
        id: minute.into(),
        name: TokenName { owner: OWNER.into(), version: version.into(), minted }.to_string(),
        created: Some(minted),
        expiration: None,
        has_expired: Some(false),
        is_revoked: None,
    }
}

/// Token 100 is stored, and works.
fn healthy() -> Observed {
    let (key, listed) = (SecretString::from("glsa_1"), token(100, "earlier"));
    let (name, replaced) = (listed.name.clone(), BTreeMap::new());
    let login = || "sa-1-reports".to_owned();
    Observed {
        owner: OWNER.into(),
        stored: StoredToken {
            resource_version: Some("7".into()),
            is_immutable: false,
            record: Some(Record { name, digest: digest(&key), expires: None, replaced }),
            token: Some(key),
        },
        account: Some(Account {
            id: 2,
            name: "reports".into(),
            login: login(),
            org_id: 1,
            role: "Viewer".into(),
            is_disabled: false,
        }),
        tokens: vec![listed],
        bearer: Some(TokenOwner::Known(Identity { login: login(), org_id: 1 })),
    }
}

/// The steps, as words.
fn steps(config: &TokenConfig, observed: &Observed, minute: u64) -> String {
    let word = |step: &Step| match step {
        Step::Replace { why, replaced } => format!("{why:?} keeping {}", replaced.len()),
        Step::Revoke { id, .. } => format!("Revoke {id}"),
        other => format!("{other:?}"),
    };
    match decide(config, observed, at(minute)) {
        Ok(decision) => decision.steps.iter().map(word).collect::<Vec<_>>().join(", "),
        Err(failure) => format!("{:?}", failure.cause),
    }
}

#[test]
fn each_finding_has_its_steps() {
    fn bearer(login: &str, org_id: i64) -> TokenOwner {
        TokenOwner::Known(Identity { login: login.into(), org_id })
    }
    type Case = (fn(&mut Observed), &'static str);
    let cases: [Case; 13] = [
        (|_| {}, ""),
        (|seen| seen.stored.record = None, ""),
        (|seen| seen.stored.is_immutable = true, ""),
        (|seen| seen.bearer = Some(TokenOwner::Unnamed), ""),
        (|seen| seen.stored = StoredToken::default(), "Missing keeping 1"),
        (|seen| seen.bearer = Some(TokenOwner::Rejected), "Rejected keeping 1"),
        (|seen| seen.bearer = Some(bearer("sa-1-other", 1)), "NotTheAccount keeping 1"),
        (|seen| seen.bearer = Some(bearer("sa-1-reports", 2)), "NotTheAccount keeping 1"),
        (
            |seen| {
                (seen.bearer, seen.stored.token) =
                    (Some(TokenOwner::Unnamed), Some("another".into()));
            },
            "NotTheAccount keeping 1",
        ),
        (
            |seen| {
                (seen.account, seen.tokens, seen.bearer) =
                    (None, vec![], Some(TokenOwner::Rejected));
            },
            "CreateAccount, Rejected keeping 0",
        ),
        (|seen| seen.account.as_mut().unwrap().role = "Admin".into(), "SetRole"),
        (|seen| seen.account.as_mut().unwrap().is_disabled = true, "AccountDisabled"),
        (|seen| (seen.stored.token, seen.stored.is_immutable) = (None, true), "SecretUnusable"),
    ];
    for (number, (change, expected)) in cases.into_iter().enumerate() {
        let mut observed = healthy();
        change(&mut observed);
        assert_eq!(steps(&config(), &observed, 200), expected, "case {number}");
    }
}

#[test]
fn a_token_is_renewed_at_the_minute_that_is_announced() {
    type Case = (fn(&mut Rotation), u64, &'static str);
    let cases: [Case; 3] = [
        (|_| {}, 300, "NearExpiry keeping 1"),
        (|rotation| rotation.renew_before = Some(HOUR), 340, "NearExpiry keeping 1"),
        (|rotation| rotation.rotate_after = Some(HOUR), 160, "Due keeping 1"),
    ];
    let mut observed = healthy();
    observed.tokens[0].expiration = Some(at(400));
    for (change, minute, expected) in cases {
        let mut config = config();
        change(&mut config.rotation);
        let waiting = Decision { steps: vec![], next: Some(at(minute)) };
        assert_eq!(decide(&config, &observed, at(minute - 1)), Ok(waiting));
        assert_eq!(steps(&config, &observed, minute), expected);
    }
    let mut config = config();
    config.rotation.lifetime = Some(HOUR);
    assert_eq!(steps(&config, &healthy(), 101), "NeverExpires keeping 1");
}

#[test]
fn a_token_stored_by_hand_is_due_once_all_that_it_could_be_are() {
    let by_hand =
        |id, end| Token { name: format!("n{id}"), expiration: Some(at(end)), ..token(id, "") };
    let mut observed = healthy();
    (observed.stored.record, observed.tokens) = (None, vec![by_hand(0, 30), by_hand(1, 301)]);
    assert_eq!(steps(&config(), &observed, 200), "");
    assert_eq!(steps(&config(), &observed, 201), "NearExpiry keeping 0");
}

#[test]
fn a_replaced_token_goes_after_the_overlap_if_its_successor_works() {
    let (mut observed, old) = (healthy(), token(1, "first"));
    observed.stored.record.as_mut().unwrap().replaced.insert(old.name.clone(), at(100));
    observed.tokens.push(old);
    assert_eq!(steps(&config(), &observed, 159), "");
    assert_eq!(steps(&config(), &observed, 160), "Revoke 1");
    observed.bearer = Some(TokenOwner::Rejected);
    assert_eq!(steps(&config(), &observed, 160), "Rejected keeping 2");
}

#[test]
fn a_stray_goes_once_no_run_can_store_it_and_a_stranger_never() {
    let mut observed = healthy();
    let another_secret_s = token(2, "earlier").name.replace(OWNER, "fedcba9876543210");
    observed.tokens.extend([
        Token { name: "by hand".into(), has_expired: Some(true), ..token(1, "") },
        Token { name: another_secret_s, ..token(2, "") },
        token(101, "earlier"),
        token(102, &observed.stored.version()),
    ]);
    assert_eq!(steps(&config(), &observed, 103), "Revoke 101");
    let abandoned = 102 + ABANDONED_AFTER.as_secs() / 60;
    assert_eq!(steps(&config(), &observed, abandoned), "Revoke 101, Revoke 102");
}

#[test]
fn a_copy_of_a_secret_revokes_nothing_of_the_original_s() {
    let (mut observed, old) = (healthy(), token(1, "first"));
    observed.stored.record.as_mut().unwrap().replaced.insert(old.name.clone(), at(100));
    observed.tokens.push(old);
    observed.owner = "fedcba9876543210".into();
    assert_eq!(steps(&config(), &observed, 999), "");
}

#[test]
fn runs_that_keep_dying_make_no_pile_and_spare_what_clients_hold() {
    let mut observed = healthy();
    observed.stored = StoredToken::default();
    observed.tokens = vec![token(0, &observed.stored.version())];
    for minute in 1..100 {
        for step in decide(&config(), &observed, at(minute.into())).unwrap().steps {
            match step {
                Step::Revoke { id, .. } => observed.tokens.retain(|token| token.id != id),
                _ => observed.tokens.push(token(minute, &observed.stored.version())),
            }
        }
        assert!(observed.tokens.len() <= 13 && observed.tokens[0].id == 0, "{minute}");
    }
}

#[test]
fn the_stored_format_of_names_is_fixed() {
    let owner = crate::token_name::owner(&config().secret, "uid");
    assert_eq!(owner, tenantry_controller::names::hash("uid/ns/grafana/token"));
    assert_eq!(token(1, "abc").name, "tenantry-0123456789abcdef-abc-60000000000");
}
