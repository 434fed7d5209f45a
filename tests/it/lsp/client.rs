//! A small blocking LSP client. It keeps its own copy of each open text, as an editor does.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::fixture::Shop;

const PUBLISH: &str = "textDocument/publishDiagnostics";

pub struct Editor {
    server: Child,
    incoming: mpsc::Receiver<Json>,
    /// Everything that the server has sent, as far as it has been read.
    pub log: Vec<Json>,
    last_id: u64,
    /// What the names of files count from.
    pub root: PathBuf,
    /// By name: the version and the text.
    pub open: HashMap<String, (i64, String)>,
    /// The title to pick when the server asks a question.
    pub choice: Option<&'static str>,
    pub settings: Json,
}

impl Editor {
    pub fn start(shop: &Shop) -> Editor {
        Editor::with(shop, json!({}))
    }

    pub fn plugin(shop: &Shop) -> Editor {
        Editor::with(shop, json!({"initializationOptions": {"plugin": true}}))
    }

    /// `overrides` replace parameters of `initialize`.
    pub fn with(shop: &Shop, overrides: Json) -> Editor {
        Editor::launch(shop, overrides, |command| _ = command.stderr(Stdio::inherit()))
    }

    pub fn launch(shop: &Shop, overrides: Json, adjust: impl FnOnce(&mut Command)) -> Editor {
        let mut command = shop.command(&["lsp", "--stdio"]);
        adjust(command.env_remove("DBT_PROFILES_DIR"));
        let mut server = command.stdin(Stdio::piped()).spawn().unwrap();
        let (sender, incoming) = mpsc::channel();
        let mut output = BufReader::new(server.stdout.take().unwrap());
        std::thread::spawn(move || {
            std::iter::from_fn(|| read(&mut output)).try_for_each(|it| sender.send(it).ok())
        });
        let mut editor = Editor {
            server,
            incoming,
            log: Vec::new(),
            last_id: 0,
            root: shop.path().to_owned(),
            open: HashMap::new(),
            choice: None,
            settings: Json::Null,
        };
        let markdown = json!(["markdown"]);
        let capabilities = json!({
            "window": {"workDoneProgress": true, "showDocument": {"support": true}},
            "workspace": {
                "configuration": true, "applyEdit": true,
                "workspaceEdit": {"documentChanges": true, "resourceOperations": ["create", "rename"]},
            },
            "textDocument": {
                "codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": []}}},
                "completion": {"completionItem": {"snippetSupport": true, "documentationFormat": markdown}},
                "definition": {"linkSupport": true},
                "hover": {"contentFormat": markdown},
                "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
                "publishDiagnostics": {"codeDescriptionSupport": true},
            },
        });
        let params = json!({"rootUri": editor.uri(""), "capabilities": capabilities});
        editor.request("initialize", merged(params, overrides));
        editor.notify("initialized", json!({}));
        editor
    }

    pub fn uri(&self, name: &str) -> String {
        url::Url::from_file_path(self.root.join(name)).unwrap().into()
    }

    pub fn name(&self, uri: &Json) -> String {
        let path = url::Url::parse(uri.as_str().unwrap()).unwrap().to_file_path().unwrap();
        path.strip_prefix(&self.root).unwrap().to_str().unwrap().replace('\\', "/")
    }

    pub fn notify(&mut self, method: &str, params: Json) {
        self.write(json!({"method": method, "params": params}));
    }

    /// Sends a request, and gives its id.
    pub fn send(&mut self, method: &str, params: Json) -> u64 {
        self.last_id += 1;
        self.write(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn response(&mut self, id: u64) -> Json {
        self.wait_for(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Json {
        let response = self.response(id);
        assert!(response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Json) -> Json {
        let id = self.send(method, params);
        self.result(id)
    }

    /// The message of the error that a request gets.
    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Json) -> String {
        let id = self.send(method, params);
        let response = self.response(id);
        response["error"]["message"].as_str().unwrap_or_else(|| panic!("{response}")).to_owned()
    }

    /// A request about one file.
    #[track_caller]
    pub fn ask(&mut self, method: &str, name: &str, params: Json) -> Json {
        self.request(method, merged(json!({"textDocument": {"uri": self.uri(name)}}), params))
    }

    /// A request about the start of the first `place` in the file.
    #[track_caller]
    pub fn at(&mut self, method: &str, name: &str, place: &str, params: Json) -> Json {
        let position = json!({"position": self.range_of(name, place)["start"]});
        self.ask(&format!("textDocument/{method}"), name, merged(position, params))
    }

    /// Carries out a `WorkspaceEdit`. As in an editor, it opens the files whose text it changes.
    pub fn apply(&mut self, edit: &Json) {
        for (uri, edits) in edit["changes"].as_object().into_iter().flatten() {
            self.apply_to(&self.name(&json!(uri)), edits);
        }
        for change in edit["documentChanges"].as_array().into_iter().flatten() {
            match change["kind"].as_str() {
                Some("create") => self.open_with(&self.name(&change["uri"]), ""),
                Some(_) => {
                    let (old, new) = (self.name(&change["oldUri"]), self.name(&change["newUri"]));
                    let text = self.text(&old);
                    std::fs::rename(self.root.join(&old), self.root.join(&new)).unwrap();
                    self.close(&old);
                    self.open_with(&new, &text);
                }
                None => self.apply_to(&self.name(&change["textDocument"]["uri"]), &change["edits"]),
            }
        }
    }

    pub fn apply_to(&mut self, name: &str, edits: &Json) {
        if !self.open.contains_key(name) {
            self.open(name);
        }
        let text = self.text(name);
        let bytes = |edit: &Json| ["start", "end"].map(|it| offset(&text, &edit["range"][it]));
        for edit in edits.as_array().unwrap().iter().sorted_by_key(|it| bytes(it)).rev() {
            self.splice(name, bytes(edit)[0]..bytes(edit)[1], edit["newText"].as_str().unwrap());
        }
    }

    pub fn send_command(&mut self, verb: &str, name: &str, choices: Json) -> u64 {
        let argument = merged(json!({"uri": self.uri(name)}), choices);
        let params = json!({"command": format!("dbt-fanout.{verb}"), "arguments": [argument]});
        self.send("workspace/executeCommand", params)
    }

    #[track_caller]
    pub fn command(&mut self, verb: &str, name: &str, choices: Json) -> Json {
        let id = self.send_command(verb, name, choices);
        self.result(id)
    }

    /// The code action with this title, on the first `place` in the file.
    #[track_caller]
    pub fn action(&mut self, name: &str, place: &str, title: &str) -> Json {
        let params = json!({"range": self.range_of(name, place), "context": {"diagnostics": []}});
        let actions = self.ask("textDocument/codeAction", name, params);
        let found = actions.as_array().unwrap().iter().find(|it| it["title"] == title);
        found.unwrap_or_else(|| panic!("no {title:?} in {actions}")).clone()
    }

    pub fn open(&mut self, name: &str) {
        self.open_with(name, &self.text(name));
    }

    pub fn open_with(&mut self, name: &str, text: &str) {
        self.open.insert(name.into(), (1, text.into()));
        let document =
            json!({"uri": self.uri(name), "languageId": "sql", "version": 1, "text": text});
        self.notify("textDocument/didOpen", json!({"textDocument": document}));
    }

    pub fn close(&mut self, name: &str) {
        self.open.remove(name);
        self.notify("textDocument/didClose", json!({"textDocument": {"uri": self.uri(name)}}));
    }

    /// Replaces the first `old`.
    #[track_caller]
    pub fn replace(&mut self, name: &str, old: &str, new: &str) {
        let start = self.text(name).find(old).unwrap();
        self.splice(name, start..start + old.len(), new);
    }

    pub fn splice(&mut self, name: &str, bytes: std::ops::Range<usize>, new: &str) {
        let uri = self.uri(name);
        let (version, text) = self.open.get_mut(name).unwrap();
        let range = json!({"start": position(text, bytes.start), "end": position(text, bytes.end)});
        text.replace_range(bytes, new);
        *version += 1;
        let params = json!({
            "textDocument": {"uri": uri, "version": version},
            "contentChanges": [{"range": range, "text": new}],
        });
        self.notify("textDocument/didChange", params);
    }

    /// As the user sees it.
    pub fn text(&self, name: &str) -> String {
        let saved = || {
            let text = std::fs::read_to_string(self.root.join(name)).unwrap();
            text.trim_start_matches('\u{feff}').to_owned()
        };
        self.open.get(name).map_or_else(saved, |(_, text)| text.clone())
    }

    #[track_caller]
    pub fn range_of(&self, name: &str, place: &str) -> Json {
        let text = self.text(name);
        let start = text.find(place).unwrap();
        json!({"start": position(&text, start), "end": position(&text, start + place.len())})
    }

    /// The text in `range`, which must be inside the file.
    #[track_caller]
    pub fn slice(&self, name: &str, range: &Json) -> String {
        let text = self.text(name);
        text[offset(&text, &range["start"])..offset(&text, &range["end"])].to_owned()
    }

    /// Waits until the server has read the disk and published every finding.
    pub fn settle(&mut self) {
        self.request("dbt-fanout/check", Json::Null);
    }

    /// By the file's name, the diagnostics that the editor shows now.
    pub fn shown(&self) -> HashMap<String, Vec<Json>> {
        let published = self.received(PUBLISH).into_iter();
        let mut shown: HashMap<_, _> = published
            .map(|it| (self.name(&it["uri"]), it["diagnostics"].as_array().unwrap().clone()))
            .collect();
        shown.retain(|_, diagnostics| !diagnostics.is_empty());
        shown
    }

    /// `code: culprit` for each diagnostic that the file shows, once its current version has any answer.
    pub fn findings(&mut self, name: &str) -> Vec<String> {
        if let Some(&(version, _)) = self.open.get(name) {
            let uri = self.uri(name);
            self.wait_for(|it| it["params"]["uri"] == uri && it["params"]["version"] == version);
        }
        let brief = |it: &Json| {
            format!("{}: {}", it["code"].as_str().unwrap(), self.slice(name, &it["range"]))
        };
        self.shown().get(name).into_iter().flatten().map(brief).collect()
    }

    /// The findings of a file, when all is done.
    pub fn settled(&mut self, name: &str) -> Vec<String> {
        self.settle();
        self.findings(name)
    }

    /// The parameters of each such message so far.
    pub fn received(&self, method: &str) -> Vec<Json> {
        self.log.iter().filter(|it| it["method"] == method).map(|it| it["params"].clone()).collect()
    }

    pub fn messages(&self) -> Vec<String> {
        let shown = self.received("window/showMessage");
        shown.iter().map(|it| it["message"].as_str().unwrap().to_owned()).collect()
    }

    pub fn methods(&self) -> Vec<&str> {
        self.log.iter().filter_map(|it| it["method"].as_str()).sorted().dedup().collect()
    }

    /// The latest such message, or else the next. Meanwhile it answers the server's requests.
    pub fn wait_for(&mut self, is_it: impl Fn(&Json) -> bool) -> Json {
        let mut found = self.log.iter().rfind(|it| is_it(it)).cloned();
        while found.is_none() {
            let message = self.incoming.recv_timeout(Duration::from_secs(180));
            let message =
                message.unwrap_or_else(|error| panic!("{error}, after {:#?}", self.log.last()));
            if let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) {
                let result = match method {
                    "workspace/configuration" => json!([self.settings]),
                    "window/showDocument" => json!({"success": true}),
                    "workspace/applyEdit" => json!({"applied": true}),
                    "window/showMessageRequest" => {
                        json!(self.choice.map(|it| json!({"title": it})))
                    }
                    _ => Json::Null,
                };
                if method == "workspace/applyEdit" {
                    self.apply(&message["params"]["edit"]);
                }
                self.write(json!({"id": id, "result": result}));
            }
            found = is_it(&message).then(|| message.clone());
            self.log.push(message);
        }
        found.unwrap()
    }

    /// Gives the exit code.
    pub fn shut_down(&mut self) -> Option<i32> {
        self.request("shutdown", Json::Null);
        self.notify("exit", Json::Null);
        let _input = self.server.stdin.take();
        self.server.wait().unwrap().code()
    }

    /// Closes the server's input, as a crash of the editor would, and gives the exit code.
    pub fn hang_up(&mut self) -> Option<i32> {
        self.server.wait().unwrap().code()
    }

    fn write(&mut self, mut message: Json) {
        message["jsonrpc"] = "2.0".into();
        message.as_object_mut().unwrap().retain(|key, value| key != "params" || !value.is_null());
        let body = message.to_string();
        let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        self.server.stdin.as_ref().unwrap().write_all(framed.as_bytes()).unwrap();
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

fn read(output: &mut impl BufRead) -> Option<Json> {
    let mut length = 0;
    for line in output.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length = line.strip_prefix("Content-Length: ").map_or(length, |it| it.parse().unwrap());
    }
    let mut body = Vec::new();
    output.take(length).read_to_end(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}

fn merged(mut base: Json, overrides: Json) -> Json {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// The value at `pointer` in each item of `list`, as text.
#[track_caller]
pub fn each(list: &Json, pointer: &str) -> Vec<String> {
    let text = |item: &Json| match item.pointer(pointer).unwrap_or(&Json::Null) {
        Json::String(text) => text.clone(),
        other => other.to_string(),
    };
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).iter().map(text).collect()
}

pub fn position(text: &str, offset: usize) -> Json {
    let line = text[..offset].rsplit('\n').next().unwrap();
    json!({"line": text[..offset].matches('\n').count(), "character": line.encode_utf16().count()})
}

#[track_caller]
pub fn offset(text: &str, at: &Json) -> usize {
    let lines = text.split('\n').take(at["line"].as_u64().unwrap() as usize);
    let start = lines.map(|line| line.len() + 1).sum::<usize>();
    let mut offsets = (start..=text.len()).filter(|&offset| text.is_char_boundary(offset));
    offsets
        .find(|&offset| position(text, offset) == *at)
        .unwrap_or_else(|| panic!("{at} is outside {text:?}"))
}
