//! From a Backup to its data: joins what its driver knows with the bucket.

use serde_json::json;
use tenantry_controller::Object;

use crate::api::class::{self, ClassOptions};
use crate::api::fields::Fields;
use crate::api::kinds::CLASSES;
use crate::api::template::render_partly;
use crate::api::{Reader, Reason, Record, Result, Stop};
use crate::drivers::{Driver, StorageIn};
use crate::storage::source::Source;
use crate::storage::{
    self, Access, Bucket, Depth, Destination, Location, Platform, Verification, ownership,
};

pub(crate) struct BackupData {
    pub driver: &'static dyn Driver,
    pub bucket: Bucket,
}

impl BackupData {
    /// The result serves every Backup of the same application, class and strategy.
    pub(crate) async fn open(
        platform: Platform<'_>,
        driver: &'static dyn Driver,
        backup: &Record,
    ) -> Result<Self> {
        let access = async {
            let access = access(platform, driver, backup).await?;
            if let Some(access) = access.as_ref().filter(|access| access.is_shared) {
                ownership::require_for_backups(platform, access, &backup.namespace).await?;
            }
            Ok(access)
        };
        Ok(Self { driver, bucket: Bucket::new(access.await)? })
    }

    /// Has the driver fill in what a stored Backup does not record.
    pub(crate) async fn find(&self, api: Reader<'_>, backup: &mut Record) -> Result<()> {
        match self.driver.finder() {
            Some(finder) => finder.before_use(api, &self.bucket, backup).await,
            None => Ok(()),
        }
    }

    /// Fails for a Backup that points at what is not its own.
    pub(crate) fn location(&self, backup: &Record) -> Result<Option<Location>> {
        self.driver.location(backup)?.map(|location| location.within(&self.bucket)).transpose()
    }

    pub(crate) async fn verify(
        &self,
        api: Reader<'_>,
        backup: &Record,
        depth: Depth<'_>,
    ) -> Result<Verification> {
        let found = match self.location(backup) {
            Ok(location) => storage::verify(&self.bucket, location.as_ref(), depth).await?,
            Err(stop) => {
                return Ok(Verification { is_intact: Some(false), cause: stop.into_cause() });
            }
        };
        match self.driver.finder() {
            Some(finder) => finder.verify_rest(api, &self.bucket, backup, found).await,
            None => Ok(found),
        }
    }
}

/// The way to a Backup's bucket, whoever owns the prefix. `None` if it is not known.
pub(crate) async fn access(
    platform: Platform<'_>,
    driver: &dyn Driver,
    backup: &Record,
) -> Result<Option<Access>> {
    if let StorageIn::System = driver.info().storage {
        let store = Source::of_platform(platform).await?;
        return Ok(store.and_then(|store| Access::to(&store, store.bucket.as_ref()?)));
    }
    let Some(destination) = destination(platform.api, driver, backup).await? else {
        return Ok(None);
    };
    Access::read(platform, &backup.namespace, destination).await
}

pub(crate) async fn strategy(api: Reader<'_>, driver: &dyn Driver, name: &str) -> Result<Object> {
    let info = driver.info();
    api.get(info.strategies, "", name).await?.ok_or_else(|| {
        let message = format!("there is no {} strategy {name:?}", info.strategies.kind);
        let cause = Reason::StrategyNotReady.because(message);
        if info.waits_for_strategy { Stop::Wait(cause) } else { Stop::Fail(cause) }
    })
}

async fn destination(
    api: Reader<'_>,
    driver: &dyn Driver,
    backup: &Record,
) -> Result<Option<Destination>> {
    // The class's parameters as they are now, not those that the Backup claims it had.
    let classes = api.list(&CLASSES, "", "").await?;
    let (_, parameters) = class::of_backup(&classes, backup).unwrap_or_default();
    let StorageIn::Template(read) = driver.info().storage else {
        return Ok(
            (!ClassOptions::of(&parameters)?.skips_system_bucket).then(Destination::of_platform)
        );
    };
    let strategy = strategy(api, driver, &backup.spec.strategy_ref.name).await?;
    let rendered_for = |name: Option<&str>| {
        let values = json!({
            "Application": {"metadata": {"namespace": backup.namespace, "name": name}},
            "Release": {"Namespace": backup.namespace, "Name": name},
            "Parameters": parameters,
        });
        read(&render_partly(strategy.at("/spec/template"), &values))
    };
    // A tenant chooses its application's name, so the endpoint is rendered without it.
    let address = rendered_for(None).and_then(|destination| destination.address);
    let destination = rendered_for(Some(&backup.spec.application_ref.name));
    Ok(destination.map(|destination| Destination { address, ..destination }))
}
