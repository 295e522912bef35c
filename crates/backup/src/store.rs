//! What tenantry itself reads and deletes in the bucket.
//!
//! A Backup says which key. Where the bucket is, and which, is the administrator's word alone.

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tenantry_controller::Key;

use crate::class::{self, Tuning};
use crate::credentials;
use crate::drivers::{self, Driver, Storage};
use crate::fields::Fields;
use crate::keys::{Confined, split_uri};
use crate::kinds::SECRETS;
use crate::pass::{Effect, Flow, Halt, Pass};
use crate::reason::{Reason, Why};
use crate::record::Record;
use crate::route::{self, Address};
use crate::template::render_what_can_be;

#[derive(Clone, Debug)]
#[expect(clippy::struct_field_names, reason = "it is what S3 calls that key")]
pub(crate) struct Access {
    /// Each is tried only if those before it do not answer.
    pub addresses: Vec<Address>,
    pub bucket: String,
    pub region: Option<String>,
    pub access_key: SecretString,
    pub secret_key: SecretString,
}

impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        (&self.addresses, &self.bucket, self.access_key.expose_secret())
            == (&other.addresses, &other.bucket, other.access_key.expose_secret())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Look {
    Size(String),
    /// Reads all of it.
    Digest(String),
    /// The names of the objects and folders directly in a folder.
    Names(String),
    /// When an object directly in a folder was last written.
    LastWritten(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sight {
    Object { size: u64, checksum: Option<String> },
    Names(Vec<String>),
    Written(Timestamp),
    Missing,
    Unreachable(String),
    StillReading,
}

/// Where a Backup says that its data is.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// As recorded. It is compared, never used.
    pub bucket: Option<String>,
    pub key: Confined,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// One object is the whole backup, so retention may delete it.
    Whole { size: Option<u64>, checksum: Option<String> },
    /// The object that a tool writes once all the others are there.
    Marker,
    /// A folder with something in it, below this one of the tool's own, if it has one.
    FolderIn(&'static str),
}

impl Place {
    /// The object that the Backup's artifact names, if that is in S3.
    pub(crate) fn of_artifact(backup: &Record) -> Flow<Option<Self>> {
        let Some(artifact) = &backup.status.artifact else { return Ok(None) };
        let Some((bucket, key)) = split_uri(&artifact.uri) else { return Ok(None) };
        let checksum = artifact.checksum.clone().filter(|it| !it.is_empty());
        Ok(Some(Self {
            bucket: Some(bucket.to_owned()),
            key: backup.prefix()?.key(key)?,
            shape: Shape::Whole { size: artifact.size_bytes.filter(|&size| size > 0), checksum },
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Presence,
    /// The checksum too, where one is recorded.
    Content,
}

/// Whether a Backup's data is there: yes, no, or not known.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finding {
    pub holds: Option<bool>,
    pub why: Why,
}

impl Finding {
    fn unknown(why: Why) -> Self {
        Self { holds: None, why }
    }

    fn new(holds: bool, reason: Reason, message: String) -> Self {
        Self { holds: Some(holds), why: reason.because(message) }
    }
}

/// The bucket that holds one Backup.
pub(crate) struct Reader<'a> {
    pass: &'a Pass<'a>,
    access: Result<Access, Why>,
}

impl<'a> Reader<'a> {
    pub(crate) fn open(pass: &'a Pass<'a>, driver: &dyn Driver, backup: &Record) -> Flow<Self> {
        let access = match access(pass, driver, backup) {
            Ok(Some(access)) => Ok(access),
            Ok(None) => {
                Err("the operator has not been given the bucket's endpoint, name and key"
                    .to_owned())
            }
            Err(Halt::Wait(why)) if why.reason == Reason::ApiError => return Err(Halt::Wait(why)),
            Err(Halt::Fail(why) | Halt::Wait(why)) => Err(why.message),
            Err(other) => return Err(other),
        };
        Ok(Self { pass, access: access.map_err(|text| Reason::StoreNotConfigured.because(text)) })
    }

    pub(crate) fn bucket(&self) -> Option<&str> {
        self.access.as_ref().ok().map(|it| it.bucket.as_str())
    }

    /// An inner error says why it is not known.
    fn look(&self, look: Look) -> Flow<Result<Sight, Why>> {
        let access = match &self.access {
            Ok(access) => access,
            Err(why) => return Ok(Err(why.clone())),
        };
        match self.pass.look(access, look)? {
            Sight::StillReading => Err(Halt::Busy(Reason::Verifying.because("reading the bucket"))),
            Sight::Unreachable(cause) => Ok(Err(Reason::StoreUnreachable
                .because(format!("the operator cannot read the bucket: {cause}")))),
            sight => Ok(Ok(sight)),
        }
    }

    /// What is directly in a folder; `None` if that is not known.
    pub(crate) fn names(&self, folder: &Confined) -> Flow<Option<Vec<String>>> {
        Ok(match self.look(Look::Names(folder.as_str().to_owned()))? {
            Ok(Sight::Names(names)) => Some(names),
            Ok(_) => Some(Vec::new()),
            Err(_) => None,
        })
    }

    /// `None` if the folder is not known to hold an object.
    pub(crate) fn last_written(&self, folder: &Confined) -> Flow<Option<Timestamp>> {
        Ok(match self.look(Look::LastWritten(folder.as_str().to_owned()))? {
            Ok(Sight::Written(time)) => Some(time),
            _ => None,
        })
    }

    /// An object's size; `None` if it is not known to be there.
    pub(crate) fn size(&self, key: &Confined) -> Flow<Option<u64>> {
        Ok(match self.look(Look::Size(key.as_str().to_owned()))? {
            Ok(Sight::Object { size, .. }) => Some(size),
            _ => None,
        })
    }

    /// Fails for a Backup that points at what is not its own.
    pub(crate) fn place(&self, driver: &dyn Driver, backup: &Record) -> Flow<Option<Place>> {
        let place = driver.place(backup)?;
        match (place.as_ref().and_then(|it| it.bucket.as_deref()), self.bucket()) {
            (Some(recorded), Some(own)) if recorded != own => {
                Err(Reason::OutsidePrefix
                    .fail("the Backup names a bucket that is not this tenant's"))
            }
            _ => Ok(place),
        }
    }

    pub(crate) fn verify(
        &self,
        driver: &dyn Driver,
        backup: &Record,
        depth: Depth,
    ) -> Flow<Finding> {
        let place = match self.place(driver, backup) {
            Ok(Some(place)) => place,
            Ok(None) => {
                let text = "the Backup records no object, so there is nothing to check";
                return Ok(Finding::unknown(Reason::NothingRecorded.because(text)));
            }
            Err(Halt::Fail(why)) => return Ok(Finding { holds: Some(false), why }),
            Err(other) => return Err(other),
        };
        let key = place.key.as_str();
        let (look, size, checksum) = match &place.shape {
            Shape::Whole { size, checksum: Some(checksum) }
                if depth == Depth::Content && checksum.starts_with("sha256:") =>
            {
                (Look::Digest(key.to_owned()), *size, Some(checksum))
            }
            Shape::Whole { size, .. } => (Look::Size(key.to_owned()), *size, None),
            Shape::Marker => (Look::Size(key.to_owned()), None, None),
            Shape::FolderIn(root) => (Look::Names(format!("{root}{key}")), None, None),
        };
        let exists = || Finding::new(true, Reason::ObjectExists, format!("{key} is in the bucket"));
        Ok(match self.look(look)? {
            Err(why) => Finding::unknown(why),
            Ok(Sight::Names(names)) if !names.is_empty() => exists(),
            Ok(Sight::Object { size: found, checksum: read }) => match checksum.zip(read) {
                Some((recorded, read)) if recorded.eq_ignore_ascii_case(&read) && found > 0 => {
                    Finding::new(
                        true,
                        Reason::ChecksumMatches,
                        format!("{key} has the recorded checksum"),
                    )
                }
                Some(_) => Finding::new(
                    false,
                    Reason::ChecksumDiffers,
                    format!("the checksum of {key} is not the recorded one"),
                ),
                None if found == 0 || size.is_some_and(|size| size != found) => Finding::new(
                    false,
                    Reason::SizeDiffers,
                    format!("{key} has {found} bytes, which is not its size"),
                ),
                None => exists(),
            },
            Ok(_) => {
                Finding::new(false, Reason::ObjectMissing, format!("{key} is not in the bucket"))
            }
        })
    }

    pub(crate) fn remove(&self, key: &Confined) -> Flow<()> {
        let access = self.access.clone().map_err(Halt::Fail)?;
        self.pass.effect(Effect::Remove(access, key.as_str().to_owned()));
        Ok(())
    }
}

fn access(pass: &Pass<'_>, driver: &dyn Driver, backup: &Record) -> Flow<Option<Access>> {
    let namespace = &*backup.namespace;
    // The class's parameters as they are now, not those that the Backup claims it had.
    let parameters = class::governing(pass, backup)?.map(|it| it.1).unwrap_or_default();
    let written = if driver.names_its_storage() {
        let strategy = drivers::strategy(pass, driver, &backup.spec.strategy_ref.name)?;
        let storage = |name: Option<&str>| {
            let values = json!({
                "Application": {"metadata": {"namespace": namespace, "name": name}},
                "Release": {"Namespace": namespace, "Name": name},
                "Parameters": parameters,
            });
            driver.storage(&render_what_can_be(strategy.at("/spec/template"), &values))
        };
        // A tenant chooses its application's name, so that has no say in the endpoint.
        let address = storage(None).and_then(|it| it.address);
        storage(Some(&backup.spec.application_ref.name)).map(|it| Storage { address, ..it })
    } else {
        (!Tuning::of(&parameters)?.shuns_system_bucket).then(Storage::of_platform)
    };
    let Some(mut storage) = written else { return Ok(None) };

    let source = if storage.is_platforms() { credentials::source(pass, namespace)? } else { None };
    let mut addresses = if storage.is_platforms() { route::all(pass)? } else { Vec::new() };
    let as_written = storage.address.take();
    let keys = if let Some(source) = source {
        let known = source.endpoint.iter().chain(as_written.iter().map(|it| &it.url));
        if addresses.is_empty() {
            addresses.extend(known.map(|url| Address { url: url.clone(), ca: source.ca.clone() }));
        }
        storage.adopt(&source);
        Some((source.access_key, source.secret_key))
    } else {
        // The key is the one that the tenant's own pod uses, so it opens nothing new to the tenant.
        let read = |reference: Option<&drivers::SecretKey>| -> Flow<Option<String>> {
            let Some(reference) = reference else { return Ok(None) };
            let secret = pass.get(&SECRETS, &Key::new(namespace, &*reference.name))?;
            Ok(secret.and_then(|it| credentials::value(&it, &reference.key)))
        };
        if addresses.is_empty() {
            let ca = read(storage.ca.as_ref())?;
            addresses.extend(as_written.map(|it| Address { ca, ..it }));
        }
        let keys = read(storage.access_key.as_ref())?.zip(read(storage.secret_key.as_ref())?);
        keys.map(|(access, secret)| (access.into(), secret.into()))
    };
    let known = keys.zip(storage.bucket).filter(|_| !addresses.is_empty());
    Ok(known.map(|((access_key, secret_key), bucket)| Access {
        addresses,
        bucket,
        region: storage.region,
        access_key,
        secret_key,
    }))
}
