//! Works out what a drill runs, and what its key may read.

use std::time::Duration;

use secrecy::SecretString;
use tenantry_agent::variables;
use tenantry_controller::Object;
use tenantry_gateway::keys::Access as Rights;

use super::network::{self, Gateway};
use crate::api::class::{ClassOptions, Rules};
use crate::api::record::IMAGE;
use crate::api::{Reason, Record, Result, Stop};
use crate::backup_data::{self, BackupData};
use crate::controllers::reconciler::Reconciler;
use crate::drivers;
use crate::storage::encoding::ObjectEncoding;
use crate::storage::route::Route;
use crate::storage::source::Source;
use crate::storage::{Depth, Layout};

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
const DEFAULT_MEMORY: &str = "2Gi";

pub(super) struct Drill {
    pub agent_image: String,
    pub image: String,
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    /// The key that opens this one object, if it is encrypted.
    pub object_key: Option<SecretString>,
    pub rights: Rights,
    pub gateway: Gateway,
    pub timeout: Duration,
    pub memory: String,
}

pub(super) fn no_gateway() -> Stop {
    Reason::NoDrill.fail(
        "a drill reads through the backup gateway, and this Backup is not in the platform's bucket",
    )
}

pub(super) async fn read(cx: &Reconciler<'_>, stored: &Object) -> Result<Drill> {
    let no_drill = |cause: &str| Reason::NoDrill.fail(cause);
    let mut backup =
        Record::of(stored).map_err(|error| Reason::BackupNotReady.fail(error.to_string()))?;
    let driver = drivers::of(&backup.spec.strategy_ref).ok().flatten();
    let driver = driver.ok_or_else(|| no_drill("tenantry has no driver for its strategy"))?;
    let strategy = backup_data::strategy(cx.api, driver, &backup.spec.strategy_ref.name).await?;
    let arguments = driver.drill_arguments(&strategy).map_err(|cause| no_drill(&cause))?;
    let (_, parameters) = Rules::read(cx.api).await?.parameters(&backup).unwrap_or_default();
    let options = ClassOptions::of(&parameters)?.drill;
    let agent_image = cx.platform.settings.agent_image.clone();
    let agent_image = agent_image.ok_or_else(|| no_drill("the operator has no --agent-image"))?;

    let store = Source::of_platform(cx.platform).await?.ok_or_else(no_gateway)?;
    let data = BackupData::open(cx.platform, driver, &backup).await?;
    let access = data.bucket.access().map_err(Stop::Fail)?;
    if !access.is_shared {
        return Err(no_gateway());
    }
    data.find(cx.api, &mut backup).await?;
    let location = data
        .location(&backup)?
        .filter(|location| !matches!(location.layout, Layout::Folder { .. }));
    let location =
        location.ok_or_else(|| no_drill("the Backup does not record where its data is"))?;
    let found = data.verify(cx.api, &backup, Depth::Presence).await?;
    if found.is_intact != Some(true) {
        return Err(Stop::Fail(found.cause));
    }
    // A tool's marker lies in the folder of its backup.
    let own_folder =
        location.key.as_str().rsplit_once('/').filter(|_| location.layout == Layout::Marker);
    let own_folder = own_folder.map(|(folder, _)| format!("{folder}/"));
    let mut rights = Rights::reader(driver.data(&backup, &location)?.into_iter().chain(own_folder));
    rights
        .other_buckets
        .extend(Some(access.bucket.clone()).filter(|name| Some(name) != store.bucket.as_ref()));

    let gateway =
        network::find(cx.api, &Route::find(cx.platform, &backup.namespace, &store).await?).await?;
    let encoding = ObjectEncoding::of_backup(cx.platform, &backup, &location.key).await?;
    let checksum = match &location.layout {
        Layout::Object { checksum, .. } => checksum.clone(),
        _ => None,
    };
    let known = [
        (variables::ENDPOINT, Some(gateway.address.url.to_string())),
        (variables::CA, gateway.address.ca.clone()),
        (variables::BUCKET, Some(access.bucket.clone())),
        (variables::REGION, access.region.clone()),
        (variables::KEY, Some(location.key.as_str().to_owned())),
        (variables::CHECKSUM, checksum),
        (variables::DRILL_CHECK, options.check),
    ];
    let known = known.into_iter().filter_map(|(name, value)| Some((name, value?)));

    let mut image = options.image.or(backup.metadata(IMAGE).map(str::to_owned));
    if image.is_none() {
        let application =
            cx.api.application(&backup.namespace, &backup.spec.application_ref).await?;
        image = drivers::drill_image(&strategy, &application.unwrap_or_default(), &parameters);
    }
    Ok(Drill {
        agent_image,
        image: image.ok_or_else(|| {
            no_drill(
                "the Backup records no image: set the class's parameter tenantry.io/drill-image",
            )
        })?,
        arguments,
        variables: known.chain(encoding.variables).collect(),
        object_key: encoding.object_key.map(|key| key.text().clone()),
        rights,
        gateway,
        timeout: options.timeout.unwrap_or(DEFAULT_TIMEOUT),
        memory: options.memory.unwrap_or_else(|| DEFAULT_MEMORY.to_owned()),
    })
}
