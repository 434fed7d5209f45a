import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { existsSync, globSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";

const repository = join(import.meta.dirname, "../../..");

/** VS Code's own YAML grammar, which ours extends, from code-server's installation. */
function yamlGrammars() {
  const prefix = dirname(dirname(realpathSync(`${execSync("command -v code-server")}`.trim())));
  const roots = [join(prefix, "share/code-server"), prefix, dirname(prefix)];
  const directory = roots.map((it) => join(it, "lib/vscode/extensions/yaml")).find(existsSync);
  return globSync(join(directory, "syntaxes/*.json"));
}

const paths = [...globSync(join(repository, "syntaxes/*.tmLanguage.json")), ...yamlGrammars()];
const grammars = paths.map((path) => JSON.parse(readFileSync(path, "utf8")));
const wasm = createRequire(import.meta.url).resolve("vscode-oniguruma/release/onig.wasm");
const registry = new textmate.Registry({
  onigLib: oniguruma.loadWASM(readFileSync(wasm)).then(() => oniguruma),
  loadGrammar: async (scope) => grammars.find((grammar) => grammar.scopeName === scope),
});

async function tokensOf(scope, text) {
  const grammar = await registry.loadGrammar(scope);
  let state = textmate.INITIAL;
  return text.split("\n").flatMap((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    return tokens.map((it) => ({
      text: line.slice(it.startIndex, it.endIndex),
      scope: it.scopes.at(-1),
    }));
  });
}

/** Each case is a text, and the start of the innermost scope of some of its tokens. */
function cases(scope, table) {
  for (const [name, [text, expected]] of Object.entries(table)) {
    test(name, async () => {
      const tokens = await tokensOf(scope, text);
      for (const [word, wanted] of Object.entries(expected)) {
        const found = tokens.find((token) => token.text.includes(word))?.scope;
        assert.ok(found?.startsWith(wanted), `${word} is ${found}, not ${wanted}`);
      }
    });
  }
}

const KEY = "support.type.property-name.config";
const PARAMETER = "variable.other.constant.parameter";

cases("source.sql.dbt", {
  "BigQuery's words": [
    "SELECT sum(t.from), date(x), cast(1.5e3 as INT64) qualify `a-b.c` is NULL",
    {
      SELECT: "keyword",
      sum: "support.function",
      from: "source",
      date: "support.function",
      "1.5e3": "constant.numeric",
      INT64: "storage.type",
      qualify: "keyword",
      "a-b.c": "entity.name.type",
      NULL: "constant.language",
    },
  ],
  "parameters, but not in strings or comments": [
    "@day, @@row_count, 'a@mail' /* @block */ # @hash\n-- @dash",
    {
      "@day": PARAMETER,
      "@@row_count": "variable.language",
      "@mail": "string",
      "@block": "comment",
      "@hash": "comment",
      "@dash": "comment",
    },
  ],
  "raw, triple and open strings": [
    "r'\\d\\'' @a '''it's\n@in''' @b 'open\n@c",
    {
      "\\d": "string",
      "@a": PARAMETER,
      "@in": "string.quoted.triple",
      "@b": PARAMETER,
      "@c": PARAMETER,
    },
  ],
  "relation markers": [
    "/* <source:raw:jobs> */`p`.`d`.`t`/* <ref:dim> */ /* <other> */",
    {
      source: "keyword.other.relation-marker",
      "raw:jobs": "entity.name.type.relation",
      dim: "entity.name.type.relation",
      other: "comment",
    },
  ],
  "the keys of config(), at any depth": [
    "{{ config(\n  unique_key='id', execute_ext={'pool': f(1), 'sets': {'day': 2}},\n  on=true) }} @after {{ other(named=1) }}",
    {
      unique_key: KEY,
      id: "string",
      execute_ext: KEY,
      pool: KEY,
      day: KEY,
      true: "constant.language",
      "@after": PARAMETER,
      named: "variable.other.jinja",
    },
  ],
  "an open config() ends with its tag": ["{{ config(a=1 }} @after", { "@after": PARAMETER }],
  "Jinja inside SQL's strings and comments": [
    "'{{ var('x') }} tail' -- {{ this }} rest\n@after",
    {
      var: "support.function.dbt",
      tail: "string.quoted.single.sql",
      this: "variable.language",
      rest: "comment",
      "@after": PARAMETER,
    },
  ],
  "statements, filters and comments": [
    "{%- macro sets(a) -%}{# it's\n{{ no }} #}{% if a | length % 2 %}@after",
    {
      macro: "keyword.control",
      sets: "entity.name.function",
      no: "comment",
      if: "keyword.control",
      length: "support.function.filter",
      "@after": PARAMETER,
    },
  ],
  "raw blocks": [
    "{% raw %}{{ text {% endraw %}@after",
    { text: "meta.template.raw", "@after": PARAMETER },
  ],
});

cases("source.yaml.dbt", {
  "Jinja in every kind of YAML scalar": [
    `a: "{{ env_var('X') }} tail"\nb: x{{ target.name }}\nc: |\n  {% if y %}\nd: '{{ doc("z") }}'\ne: {{ ref('m') }}\nlast: 1`,
    {
      env_var: "support.function.dbt",
      tail: "string.quoted.double.yaml",
      target: "variable.language",
      if: "keyword.control",
      doc: "support.function.dbt",
      ref: "support.function.dbt",
      last: "entity.name.tag",
    },
  ],
  "escaped quotes, and YAML's comments": [
    'a: "{{ var(\\"x\\") }}"\n# {{ open\nlast: 1',
    { var: "support.function.dbt", open: "comment", last: "entity.name.tag" },
  ],
});
