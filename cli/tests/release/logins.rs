//! Saved logins, tokens, and where they may go.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sealcask_testkit::{Run, User};
use serde_json::{Value, json};

use crate::support::front::{Front, Message};
use crate::support::registry::{PASSWORD, Registry, USER};
use crate::support::*;

fn encoded(password: &str) -> String {
    BASE64_STANDARD.encode(format!("{USER}:{password}"))
}

fn save_docker_login(user: &User, host: &str, login: Value) {
    user.write("docker/config.json", json!({"auths": {host: login}}).to_string());
}

fn with_docker_login(user: &User, line: &str) -> sealcask_testkit::Outcome {
    command(user, line).env("DOCKER_CONFIG", "docker").run().never_shows(PASSWORD).never_shows(&encoded(PASSWORD))
}

#[test]
fn logins_come_from_docker_podman_and_their_helpers() {
    isolated(|user| {
        let registry = Registry::with_password();
        let (host, url) = (&registry.host, registry.url("demo:1"));
        signed(user, "demo.cask", |_| {});
        let (push, verify) = (format!("push demo.cask {url}"), format!("verify {url} --key release.pub"));
        sealcask(user, &push).exits(1).says(&format!("docker login {host}"));
        save_docker_login(user, host, json!({"auth": encoded("guess-again")}));
        with_docker_login(user, &push).exits(1).says("the saved login was not enough").never_shows("guess-again");
        save_docker_login(user, host, json!({"auth": encoded(PASSWORD)}));
        with_docker_login(user, &push).succeeds();
        sealcask(user, &verify).exits(1).says("401");

        let login =
            format!("skopeo login --tls-verify=false --authfile run/containers/auth.json -u {USER} --password-stdin");
        program(user, &login).arg(host).run_with_input(PASSWORD.as_bytes()).succeeds();
        command(user, &verify).env("XDG_RUNTIME_DIR", "run").run().succeeds();
        command(user, &verify).env("REGISTRY_AUTH_FILE", "run/containers/auth.json").run().succeeds();

        let answer = json!({"Username": USER, "Secret": PASSWORD});
        let inline = |password| json!({"auth": encoded(password), "identitytoken": ""});
        let (stale, good) =
            (json!({host: inline("stale"), format!("{host}/demo"): inline("stale")}), json!({host: inline(PASSWORD)}));
        for (config, status, code) in [
            (json!({"credsStore": "t", "auths": stale}), 0, 0),
            (json!({"credHelpers": {host: "t"}, "credsStore": "absent", "auths": stale}), 0, 0),
            (json!({"credHelpers": {host: ""}, "credsStore": "t", "auths": good}), 1, 0),
            (json!({"credsStore": "", "auths": good}), 1, 0),
            (json!({"credsStore": "t"}), 0, 0),
            (json!({"credHelpers": {host: "t"}}), 0, 0),
            (json!({"credsStore": "t"}), 1, 1),
        ] {
            let helper =
                user.write("bin/docker-credential-t", format!("#!/bin/sh\nread -r _; echo '{answer}'; exit {status}"));
            fs::set_permissions(helper, Permissions::from_mode(0o755)).unwrap();
            user.write("docker/config.json", config.to_string());
            let mut command = command(user, &verify);
            command
                .env("DOCKER_CONFIG", "docker")
                .env("PATH", user.path("bin"))
                .run()
                .exits(code)
                .never_shows(PASSWORD);
        }
    });
}

#[test]
fn a_token_is_fetched_with_a_password_or_an_identity_token() {
    isolated(|user| {
        let registry = Registry::start();
        let tokens = Front::start(|request| {
            let has_password = request.headers.get("authorization") == Some(&format!("Basic {}", encoded(PASSWORD)));
            let has_identity = String::from_utf8_lossy(&request.body).contains(&format!("refresh_token={PASSWORD}"));
            let grant = if has_password { json!({"token": "t0ken"}) } else { json!({"access_token": "t0ken"}) };
            Message::new(if has_password || has_identity { 200 } else { 401 })
                .body("application/json", grant.to_string())
        });
        let challenge = format!(
            r#"Bearer realm="http://{}/token",service="test",scope="repository:demo:pull registry:a:b""#,
            tokens.host
        );
        let front = Front::before(&registry.host, move |request| {
            let has_token = request.headers.get("authorization").is_some_and(|value| value == "Bearer t0ken");
            (!has_token).then(|| Message::new(401).header("www-authenticate", &challenge))
        });
        let url = front.url("demo:1");
        signed(user, "demo.cask", |_| {});
        save_docker_login(user, &front.host, json!({"auth": encoded(PASSWORD)}));
        with_docker_login(user, &format!("push demo.cask {url}")).succeeds();
        let scopes =
            "?scope=repository%3Ademo%3Apull%2Cpush&scope=repository%3Ademo%3Apull&scope=registry%3Aa%3Ab&service=test";
        assert_eq!(tokens.count("GET", scopes), 1);
        save_docker_login(user, &front.host, json!({"identitytoken": PASSWORD}));
        with_docker_login(user, &format!("verify {url} --key release.pub")).succeeds();
        let form = tokens.seen().pop().unwrap().body;
        assert!(form.starts_with(b"scope=repository%3Ademo%3Apull+registry%3Aa%3Ab&service=test&"));
        verify(user, &url).exits(1).says("docker login");
    });
}

#[test]
fn a_login_goes_neither_to_another_host_nor_into_an_error() {
    isolated(|user| {
        let registry = Registry::start();
        publish(user, &registry.url("demo:1"));
        let leading_to = |storage: &Front| {
            let storage = storage.host.clone();
            let front = Front::before(&registry.host, move |request| match request.headers.get("authorization") {
                None => Some(Message::new(401).header("www-authenticate", r#"Basic realm="test""#)),
                Some(login) if request.is("GET", "/manifests/echo") => {
                    let error = json!({"errors": [{"code": "DENIED", "message": format!("{login} {PASSWORD}")}]});
                    Some(Message::new(403).body("application/json", error.to_string()))
                }
                Some(_) => request.is("GET", "/blobs/").then(|| {
                    Message::new(307).header("location", format!("http://{storage}{}?key={PASSWORD}", request.path()))
                }),
            });
            save_docker_login(user, &front.host, json!({"auth": encoded(PASSWORD)}));
            front
        };
        let verify = |url: String| with_docker_login(user, &format!("verify {url} --key release.pub"));

        let storage = Front::before(&registry.host, |_| None);
        let front = leading_to(&storage);
        verify(front.url("demo:1")).succeeds();
        verify(front.url("demo:echo")).exits(1).says("DENIED");

        let greedy = Front::start(|request| {
            Message::new(401)
                .header("www-authenticate", format!(r#"Bearer realm="http://{}/""#, request.headers["host"]))
        });
        verify(leading_to(&greedy).url("demo:1")).exits(1);
        for requests in [storage.seen(), greedy.seen()] {
            assert!(!requests.is_empty() && requests.iter().all(|it| !it.headers.contains_key("authorization")));
        }
    });
}
