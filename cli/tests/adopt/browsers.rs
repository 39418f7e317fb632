//! Debian's Chromium in the jail, driven by the real Playwright and DevTools servers.

use std::fs;

use sealcask_manifests::{Lock, Platform};
use sealcask_testkit::{Run, serve_folder, test_cache, write_file};
use serde_json::json;

use crate::desk::{Desk, npx, text_of};

const PAGE: &str = "<button onclick='document.title = `clicked`'>press</button>";

#[test]
fn both_servers_open_a_granted_page_and_a_dropped_version_still_builds() {
    let desk = Desk::with_the_machines_registry();
    write_file(&desk.path("site/a.html"), PAGE);
    let [granted, other] = [(); 2].map(|()| serve_folder(desk.path("site")));
    let page = |port: u16| json!({"url": format!("http://localhost:{port}/a.html")});
    desk.write_config(json!({"play": npx(&["@playwright/mcp@0.0.86"]), "tools": npx(&["chrome-devtools-mcp@1.13.0"])}));
    let grants = ["play", "tools"].map(|name| format!("--grant={name}=net:localhost:{granted}"));
    desk.sealcask(&["adopt", "--yes", &grants[0], &grants[1]]).succeeds().prints("a headless chromium");
    let has_image = |reply: serde_json::Value| {
        reply["result"]["content"].as_array().unwrap().iter().any(|it| it["type"] == "image")
    };

    let mut play = desk.start("play");
    play.call("browser_navigate", page(granted));
    assert!(text_of(play.call("browser_click", json!({"target": "button"}))).contains("Page Title: clicked"));
    let width = json!({"function": "() => document.querySelector('button').offsetWidth > 30"});
    assert!(text_of(play.call("browser_evaluate", width)).contains("true"), "the text is not drawn");
    assert!(has_image(play.call("browser_take_screenshot", json!({}))));
    let refused = play.call("browser_navigate", page(other));
    assert!(refused["result"]["isError"] == true && refused.to_string().contains(&format!("--net localhost:{other}")));

    let mut tools = desk.start("tools");
    tools.call("new_page", page(granted));
    assert!(text_of(tools.call("take_snapshot", json!({"pageId": 2}))).contains("uid=1_1 button"));
    tools.call("click", json!({"pageId": 2, "uid": "1_1"}));
    assert!(text_of(tools.call("list_pages", json!({}))).contains("clicked"));
    assert!(has_image(tools.call("take_screenshot", json!({"pageId": 2}))));
    assert_eq!(tools.call("new_page", page(other))["result"]["isError"], true);
    drop((play, tools));

    let layers = |name: &str| desk.sealcask(&["inspect", name, "--json"]).json()["layers"].take();
    assert_eq!(layers("play")[1], layers("tools")[1]);

    // A cache with all but Debian's packages, and a mirror that has none.
    let (spec, cache) = (desk.sealcask_home().join("config/specs/play"), desk.path("cache"));
    fs::create_dir_all(cache.join("archives")).unwrap();
    let lock = Lock::parse(&fs::read(spec.join("sealcask.lock")).unwrap()).unwrap();
    for hash in
        lock.platforms[&Platform::HOST].packages.iter().filter(|it| it.purl.ecosystem != "deb").flat_map(|it| it.hash)
    {
        let name = format!("archives/{}-{}", hash.algorithm(), hash.hex());
        fs::copy(test_cache().join("downloads").join(&name), cache.join(name)).unwrap();
    }
    let build = |home: &str| {
        let mut build = desk.command(&["build", "-o", desk.path("again.cask").to_str().unwrap()]);
        build.current_dir(&spec).env("SEALCASK_CACHE", &cache).env("SEALCASK_HOME", desk.path(home));
        build.env("SEALCASK_DEBIAN_MIRROR", format!("http://127.0.0.1:{other}/debian")).run()
    };
    build("nobodys").exits(1).says("deb:debian/chromium-headless-shell@").says("pool/").says("lock --update");
    build("sealcask").succeeds().prints(&desk.digest_of("play"));
}

#[test]
fn a_mirror_that_debian_has_not_signed_is_refused() {
    let desk = Desk::new();
    let mirror = desk.path("mirror");
    let make = r#"
        mkdir -p pool keys/usr/share/keyrings; : > keys/usr/share/keyrings/debian-archive-keyring.gpg
        tar -C keys -cf data.tar usr; ar rc pool/keys.deb data.tar
        for suite in bookworm bookworm-security; do
            mkdir -p dists/$suite/main/binary-amd64 dists/$suite/main/binary-arm64
            printf 'Package: debian-archive-keyring\nVersion: 1\nFilename: pool/keys.deb\nSize: 1\nSHA256: %064d\n' 0 |
                tee dists/$suite/main/binary-a{md,rm}64/Packages.xz
            (cd dists/$suite; echo "Codename: $suite"; sha256sum main/*/*) > dists/$suite/InRelease
        done"#;
    desk.paste(&format!("set -e; mkdir {0}; cd {0}; {make}", mirror.display())).succeeds();
    let address = format!("http://127.0.0.1:{}", serve_folder(mirror));
    let mut add = desk.command(&["add", "npm:notes-server", "--browser", "chromium"]);
    add.env("SEALCASK_DEBIAN_MIRROR", format!("{address} {address}")).run().exits(112).says("is not signed by Debian");
}
