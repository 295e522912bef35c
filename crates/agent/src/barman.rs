//! The drill of a base backup in a barman-cloud archive, which is what CloudNativePG writes.

use std::fs;
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;
use tenantry_net::s3::Bucket;

use crate::error::Error;
use crate::postgres::{self, Client};
use crate::process::{self, Command};
use crate::report::counted;
use crate::throwaway::{Server, Signal, path_flag, scratch_folder};
use crate::variables;

/// Made in the data folder if fetching a WAL segment fails. Exit code 1 only means "not archived".
const FETCH_FAILED: &str = "tenantry-fetch-failed";
/// The server's own settings name certificates and programs that only its pod has.
const SETTINGS: &str = r#"
hot_standby = off
max_prepared_transactions = 1000
recovery_target = immediate
recovery_target_timeline = current
recovery_target_action = promote
restore_command = 'barman-cloud-wal-restore --endpoint-url "$BARMAN_ENDPOINT" "$BARMAN_URL" "$BARMAN_SERVER" %f %p || { [ $? = 1 ] || : >tenantry-fetch-failed; exit 1; }'
"#;

/// `key` is `<folder>/<server>/base/<backup id>/backup.info`.
pub(crate) async fn drill(
    bucket: &Bucket,
    key: &str,
    check: Option<&str>,
) -> Result<String, Error> {
    let ["backup.info", id, "base", server, prefix] = key.rsplitn(5, '/').collect::<Vec<_>>()[..]
    else {
        return Err(Error::Settings("--key must be FOLDER/SERVER/base/ID/backup.info".to_owned()));
    };
    let scratch = scratch_folder()?;
    let (folder, data) = (scratch.path(), scratch.path().join("data"));
    let url = format!("s3://{}/{prefix}", bucket.name);

    let mut restore = process::command("barman-cloud-restore");
    restore.args(["--endpoint-url", &bucket.endpoint, "--", &url, server, id]).arg(&data);
    give_access(&mut restore, bucket, folder)?;
    process::output(&mut restore, "").await.map_err(|error| match &error {
        Error::Command { status, .. } if status.code() == Some(2) => {
            Error::Settings(format!("barman cannot use the bucket: {error}"))
        }
        _ => error,
    })?;

    let mut postgres = recovering_server(folder).map_err(Error::Scratch)?;
    postgres.envs([
        ("BARMAN_ENDPOINT", &*bucket.endpoint),
        ("BARMAN_URL", &url),
        ("BARMAN_SERVER", server),
    ]);
    give_access(&mut postgres, bucket, folder)?;
    let mut server = Server::start(&mut postgres)?;
    // The drill's own deadline limits the replay.
    if let Err(error) = postgres::until_ready(&mut server, folder, Duration::MAX).await {
        return Err(recovery_error(error, &data));
    }
    let found = query(&Client::Throwaway(folder.to_owned()), check).await;
    server.stop(Signal::QUIT, found).await
}

fn recovery_error(error: Error, data: &Path) -> Error {
    // Another major version, and being run as root, say nothing of the backup.
    let message = error.to_string();
    if ["incompatible with", "unprivileged user"].iter().any(|words| message.contains(words))
        || data.join(FETCH_FAILED).exists()
    {
        error.of_drill_server()
    } else {
        error
    }
}

fn give_access(command: &mut Command, bucket: &Bucket, folder: &Path) -> Result<(), Error> {
    command.env(variables::ACCESS_KEY, bucket.access_key.expose_secret());
    command.env(variables::SECRET_KEY, bucket.secret_key.expose_secret());
    command.envs(
        variables::read(variables::SESSION_TOKEN)?.map(|token| (variables::SESSION_TOKEN, token)),
    );
    command.env("AWS_DEFAULT_REGION", bucket.region.as_deref().unwrap_or("us-east-1"));
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    if let Some(ca) = &bucket.ca {
        fs::write(folder.join("ca.crt"), ca).map_err(Error::Scratch)?;
        command.env("AWS_CA_BUNDLE", folder.join("ca.crt"));
    }
    Ok(())
}

/// A server that replays WAL up to the end of the base backup, and then opens.
fn recovering_server(folder: &Path) -> std::io::Result<Command> {
    let data = folder.join("data");
    let files = [
        ("postgresql.conf", SETTINGS),
        ("postgresql.auto.conf", ""),
        ("pg_hba.conf", "local all all trust\n"),
        ("pg_ident.conf", ""),
        ("recovery.signal", ""),
    ];
    // The archive may hold any of these read-only, or as a link.
    for name in files.map(|(name, _)| name).into_iter().chain([
        "standby.signal",
        "postmaster.pid",
        FETCH_FAILED,
    ]) {
        let _ = fs::remove_file(data.join(name));
    }
    for (name, content) in files {
        fs::write(data.join(name), content)?;
    }
    fs::set_permissions(&data, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let mut postgres = postgres::server_command(folder);
    postgres.arg(path_flag("data_directory", &data));
    Ok(postgres)
}

/// The check runs in the first database that was made after `initdb`, which is the application's.
async fn query(client: &Client, check: Option<&str>) -> Result<String, Error> {
    const DATABASES: &str = "SELECT to_json(ARRAY(SELECT datname FROM pg_catalog.pg_database \
        WHERE datallowconn AND NOT datistemplate ORDER BY datname = 'postgres', oid))";
    let names: Vec<String> = serde_json::from_str(&client.run("template1", DATABASES).await?)
        .map_err(|cause| Error::Output { program: "psql", cause: cause.to_string() })?;
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let found = client.count(&names).await?;
    client.check(names.first().unwrap_or(&"template1"), check).await?;
    Ok(format!("{}, {found}", counted(names.len() as u64, "database")))
}
