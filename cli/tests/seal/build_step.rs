//! A project's own build step.

use sealcask_testkit::{NODE_SERVER, Run, git};
use serde_json::json;

use crate::support::{app_files, app_packages, described, image_of, lock_in, npm, user};

#[test]
fn a_typescript_member_is_released_from_a_fresh_checkout() {
    let user = user();
    let write = |file: &str, value: serde_json::Value| user.write(&format!("origin/{file}"), value.to_string());
    write("package.json", json!({"workspaces": ["packages/*"], "devDependencies": {"typescript": "5.6.3"}}));
    write(
        "tsconfig.json",
        json!({"compilerOptions": {"declaration": true, "module": "commonjs", "lib": ["es5"], "types": []}}),
    );
    for (name, script, needs) in [("words", "tsc", json!({})), ("server", "yarn run compile", json!({"words": "1"}))] {
        let scripts = json!({"build": script, "compile": "tsc && cat serve.txt >> dist/index.js"});
        let keys = json!({"name": name, "version": "1.0.0", "main": "dist/index.js", "files": ["dist"], "scripts": scripts, "dependencies": needs});
        write(&format!("packages/{name}/package.json"), keys);
        write(
            &format!("packages/{name}/tsconfig.json"),
            json!({"extends": "../../tsconfig.json", "compilerOptions": {"outDir": "dist"}, "files": ["index.ts"]}),
        );
    }
    user.write("origin/packages/words/index.ts", "export const word: string = 'compiled'");
    user.write(
        "origin/packages/server/index.ts",
        "import { word } from 'words'\n;(globalThis as any).described = word",
    );
    user.write("origin/packages/server/serve.txt", NODE_SERVER);
    user.write("origin/packages/server/dist/stale.js", "");
    user.write("origin/.gitignore", "dist\n*.cask\n");
    user.write("origin/sealcask.toml", "name = 'server'\nsource = 'path:packages/server'\n");
    npm(&user.path("origin"), &["install", "--package-lock-only"]);
    let sealcask = |folder: &str, args: &[&str]| user.command(args).current_dir(user.path(folder)).run();

    sealcask("origin", &["lock"]).succeeds();
    let lock = lock_in(&user.path("origin"));
    assert_eq!(described(&lock), "compiled");
    assert!(app_packages(&lock).values().all(|package| package.purl.name != "typescript"));
    assert!(!user.path("origin/packages/words/dist").exists());
    for words in ["init", "add .", "commit -m first", "clone . ../fresh"] {
        git(&user.path("origin"), words);
    }

    sealcask("fresh", &["lock", "--check"]).succeeds();
    sealcask("fresh", &["build", "-o", "server.cask"]).succeeds();
    let packed = app_files(image_of(&user.path("fresh/server.cask")).manifest());
    assert!(
        packed.contains_key("packages/words/dist/index.js") && !packed.contains_key("packages/server/dist/stale.js")
    );

    user.write("fresh/packages/words/index.ts", "export const word: number = 'compiled'");
    sealcask("fresh", &["build"]).exits(1).says("the build script of npm:words@1.0.0 failed").says("TS2322");
}

#[test]
fn a_build_sees_no_secret_and_one_that_needs_an_unpinned_program_is_left_to_the_user() {
    let user = user();
    let with_script =
        |line: &str| user.write("package.json", json!({"name": "server", "scripts": {"build": line}}).to_string());
    user.write("sealcask.toml", "name = 'server'\nsource = 'path:.'\n");
    user.write("index.js", NODE_SERVER);
    user.write(".env", "TOKEN=1");
    with_script(&format!(
        "echo \"described = '$(ls -d .env {} package.json 2>/dev/null)'\" | cat - index.js > a; mv a index.js",
        user.path("").display()
    ));
    user.sealcask(&["lock"]).succeeds();
    assert_eq!((described(&lock_in(&user.path(""))), &*user.read("index.js")), ("package.json", NODE_SERVER));

    with_script("true husky && ln -s /etc/passwd .npmignore");
    user.sealcask(&["lock"]).exits(113).says("`.npmignore`, a link that leads out of the project");

    with_script("a-global-compiler");
    user.sealcask(&["lock"]).succeeds().says("packed as you have built them");
    let lock = lock_in(&user.path(""));
    assert!(described(&lock) == "Echoes" && lock.platforms.values().all(|locked| locked.toolchain.is_empty()));
}
