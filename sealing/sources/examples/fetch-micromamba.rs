//! Writes conda-forge's micromamba to the path given, for `scripts/test-tools` on a machine that has none.

use std::error::Error;
use std::fs;
use std::io::Cursor;
use std::path::PathBuf;

use rattler_conda_types::{Channel, ChannelConfig, PackageName, Subdir};
use rattler_package_streaming::read::{extract_conda_via_buffering, extract_tar_bz2};
use rattler_repodata_gateway::Gateway;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let destination = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: fetch-micromamba FILE")?);
    let scratch = tempfile::tempdir()?;
    let mut config = ChannelConfig::default_with_root_dir(PathBuf::new());
    if let Ok(alias) = std::env::var("CONDA_CHANNEL_ALIAS") {
        config.channel_alias = alias.parse()?;
    }
    let client = reqwest::Client::new();
    let gateway = Gateway::builder().with_client(client.clone()).with_cache_dir(scratch.path()).finish();
    let subdir: Subdir = if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux-64" }.parse()?;
    let channel = Channel::from_str("conda-forge", &config)?;
    let found = gateway.query([channel], [subdir], ["micromamba".parse::<PackageName>()?]).execute().await?;
    let releases = found.repodata.iter().flat_map(|records| records.iter());
    let newest = releases.max_by_key(|record| &record.package_record.version).ok_or("the channel has no micromamba")?;

    let archive = Cursor::new(client.get(newest.url.clone()).send().await?.error_for_status()?.bytes().await?);
    let unpacked = scratch.path().join("package");
    let extracted = match newest.url.path().ends_with(".conda") {
        true => extract_conda_via_buffering(archive, &unpacked)?,
        false => extract_tar_bz2(archive, &unpacked)?,
    };
    if newest.package_record.sha256 != Some(extracted.sha256) {
        return Err("micromamba does not match the hash in the channel's index".into());
    }
    fs::copy(unpacked.join("bin/micromamba"), destination)?;
    Ok(())
}
