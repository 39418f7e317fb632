//! Reading conda-forge's index, with rattler.

use std::sync::Arc;

use rattler_conda_types::{Channel, MatchSpec, Subdir};
use rattler_repodata_gateway::{Gateway, RepoData};
use sealcask_http::{causes, redirect_policy};
use sealcask_manifests::{Error, IoContext, Platform, Result};

use super::names::subdir;
use super::settings::Settings;
use crate::address::Login;

/// The channel's index, read at most once by a command and kept for no other.
#[derive(Clone)]
pub(super) struct Index {
    gateway: Gateway,
    runtime: Arc<tokio::runtime::Runtime>,
    _folder: Arc<tempfile::TempDir>,
}

impl Index {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("sealcask-index-").tempdir().cannot("write in", std::env::temp_dir())?;
        let cannot_start = |cause: &(dyn std::error::Error + 'static)| {
            Error::other("cannot set up HTTPS").with("cause", causes(cause))
        };
        let runtime = tokio::runtime::Runtime::new().map_err(|cause| cannot_start(&cause))?;
        let has_login = Login::take_from(&mut settings.channel.clone()).is_some();
        let client = settings
            .http
            .builder()?
            .redirect(redirect_policy(has_login))
            .read_timeout(std::time::Duration::from_secs(60))
            .build();
        let client = client.map_err(|cause| cannot_start(&cause))?;
        let gateway = Gateway::builder().with_client(client).with_cache_dir(folder.path()).finish();
        Ok(Self { gateway, runtime: Arc::new(runtime), _folder: Arc::new(folder) })
    }

    pub(super) fn query(&self, settings: &Settings, specs: &[MatchSpec], platform: Platform) -> Result<Vec<RepoData>> {
        let subdirs = [subdir(platform).parse().map_err(Error::other)?, Subdir::NoArch];
        let query = self.gateway.query([Channel::from_url(settings.channel.clone())], subdirs, specs.to_vec());
        let found = self.runtime.block_on(query.recursive(true).execute()).map_err(|cause| {
            // The address may hold a credential.
            let cause = causes(&cause);
            let words: Vec<&str> = cause.split(' ').map(|word| if word.contains("://") { "…" } else { word }).collect();
            Error::other(format!(
                "cannot read conda-forge's index at {}",
                settings.channel.origin().ascii_serialization()
            ))
            .with("cause", words.join(" "))
            .help("check the network, and `channel_alias`, `proxy_servers` and `ssl_verify` in your .condarc")
        })?;
        Ok(found.repodata)
    }
}
