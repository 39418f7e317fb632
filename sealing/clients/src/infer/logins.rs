//! The logins in the user's home that an entry relies on without holding them.

use std::ffi::OsString;
use std::path::Path;

use sealcask_logins::Login;

use super::Evidence;
use crate::Reason;

pub(super) fn relied_on(settings: &[(&str, &str)], evidence: &Evidence<'_>) -> Result<Vec<Login>, Reason> {
    let surroundings = evidence.surroundings;
    let setting = |names: &[&str]| {
        settings.iter().find(|(name, _)| names.contains(name)).and_then(|(_, it)| surroundings.expand(it))
    };
    let variable = |name: &str| {
        let home = (name == "HOME").then(|| surroundings.home.clone().into());
        home.or_else(|| setting(&[name]).or_else(|| surroundings.variables.get(name).cloned()).map(OsString::from))
    };
    let read = |path: &Path| evidence.disk.read(path);

    let aws = setting(&["AWS_PROFILE"]).filter(|_| setting(&["AWS_SECRET_ACCESS_KEY"]).is_none()).map(Login::Aws);
    let context = setting(&["KUBE_CONTEXT", "K8S_CONTEXT", "KUBECONFIG_CONTEXT", "--kube-context"]);
    let context = context.or_else(|| setting(&["KUBECONFIG"]).and(setting(&["--context"]))).map(Login::Kube);
    let kube = context.or_else(|| setting(&["KUBECONFIG"]).and_then(|_| Login::current_kube_context(&variable, &read)));
    let user = setting(&["PGUSER"]).or_else(|| surroundings.variables.get("USER").cloned()).unwrap_or_default();
    let by_address = settings.iter().find_map(|(_, value)| connection(&surroundings.expand(value)?, &user));
    let by_variables = || {
        let host =
            setting(&["PGHOST"]).map(|host| if host.starts_with('/') { "localhost".to_owned() } else { host })?;
        let [port, database] = ["PGPORT", "PGDATABASE"].map(|name| setting(&[name]));
        Some(format!("{host}:{}:{}:{user}", port.as_deref().unwrap_or("5432"), database.as_ref().unwrap_or(&user)))
    };
    let pgpass = by_address.or_else(by_variables).filter(|_| setting(&["PGPASSWORD"]).is_none()).map(Login::Pgpass);

    let mut logins = Vec::new();
    for login in [aws, kube, pgpass].into_iter().flatten() {
        match login.cut_out(&variable, &read) {
            // Unsealed, it would not find this one either.
            Ok(files) if files.is_empty() => {}
            Ok(_) => logins.push(login),
            Err(error) => return Err(format!("its login `{login}` cannot be passed on: {}", error.summary())),
        }
    }
    Ok(logins)
}

/// `HOST:PORT:DATABASE:USER` of a PostgreSQL address that has no password.
fn connection(address: &str, usual_user: &str) -> Option<String> {
    let rest = address.split_once("://").filter(|(scheme, _)| scheme.starts_with("postgres"))?.1.split('?').next()?;
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, place) = authority.rsplit_once('@').unwrap_or((usual_user, authority));
    let (host, port) = place.rsplit_once(':').unwrap_or((place, "5432"));
    let or = |given: &str, usual: &str| if given.is_empty() { usual } else { given }.to_owned();
    (!user.contains(':')).then(|| format!("{}:{port}:{}:{user}", or(host, "localhost"), or(database, user)))
}
