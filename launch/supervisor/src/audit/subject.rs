//! Whom and what a record is about.

use std::sync::LazyLock;

use sealcask_manifests::Sha256;

use crate::Caller;

pub(super) static HOST: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
pub(super) static USER: LazyLock<String> =
    LazyLock::new(|| sealcask_jail::passwd_name().unwrap_or_else(|| rustix::process::geteuid().as_raw().to_string()));
/// It stands for the client until that has given a name.
static PARENT: LazyLock<Option<String>> = LazyLock::new(|| {
    let name = std::fs::read_to_string(format!("/proc/{}/comm", rustix::process::getppid()?.as_raw_nonzero())).ok()?;
    Some(name.trim_end().to_owned())
});

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub server: &'a str,
    pub digest: Option<Sha256>,
    pub caller: Option<&'a Caller>,
}

impl<'a> From<&'a str> for Subject<'a> {
    fn from(server: &'a str) -> Self {
        Self { server, digest: None, caller: None }
    }
}

impl<'a> Subject<'a> {
    pub fn bundle(server: &'a str, digest: Sha256) -> Self {
        Self { server, digest: Some(digest), caller: None }
    }

    /// That of the client, and that of its token's holder.
    pub(super) fn names(self) -> (Option<String>, Option<String>) {
        let (client, holder) = self.caller.map(Caller::names).unwrap_or_default();
        (client.or_else(|| PARENT.clone()), holder)
    }
}
