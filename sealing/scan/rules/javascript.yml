# ast-grep's rules for JavaScript and TypeScript, by the kind of finding.
words: [eval, Function(, Function (, Context, worker_threads, child_process, execa, spawn]

utils:
  call:
    any: [{kind: call_expression}, {kind: new_expression}]
  literal:
    any:
      - kind: string
      - kind: comment
      - {kind: template_string, not: {has: {kind: template_substitution}}}
      - kind: binary_expression
        all: [{has: {field: left, matches: literal}}, {has: {field: right, matches: literal}}]
  computed-argument:
    kind: arguments
    has: {pattern: $_ANY, not: {matches: literal}}
  built:
    any:
      - {kind: template_string, has: {kind: template_substitution}}
      - {kind: binary_expression, has: {field: operator, regex: '^\+$'}, not: {matches: literal}}
      - {kind: call_expression, has: {field: function, regex: '\.(join|concat)$'}}
  built-here-or-before:
    any:
      - matches: built
      - kind: identifier
        pattern: $COMMAND
        inside:
          stopBy: end
          has:
            has: {kind: variable_declarator, all: [{has: {field: name, pattern: $COMMAND}}, {has: {field: value, matches: built}}]}
  # Bundlers rename it, and many a wrapper is only promisified. `regex.exec` and `db.exec` are something else.
  # `all` goes in order, and searching a whole file is the dear part.
  through-a-shell:
    kind: call_expression
    all:
      - has:
          field: function
          regex: '^(exec|(\(0, ?)?([\w$]+\.)?(exec(Sync|Async|Promise)|execaCommand(Sync)?)\d*\)?|.*(\bcp|[cC]hild_?[pP]rocess[\w$]*|child_process.\))(\.default)?\.exec\)?)$'
      - inside: {kind: program, stopBy: end, regex: 'child_process|execa'}
      - not:
          all:
            - has: {field: function, regex: '^exec$'}
            - inside: {kind: program, stopBy: end, regex: 'function exec\(|\bexec = \('}
  starts-a-program:
    kind: call_expression
    any:
      - matches: through-a-shell
      - has: {field: function, regex: '(^|\.)(spawn|execFile|execa)(Sync|Async)?\d*\)?$'}
  powers:
    any:
      - {kind: shorthand_property_identifier, regex: '^(process|require)$'}
      - {kind: pair, has: {field: value, regex: '^((globalThis|global)\.)?(process|require)$'}}

rules:
  eval:
    any:
      - matches: call
        all:
          - has: {nthChild: 1, regex: '^(((globalThis|global|window)\.)?(eval|Function)|\(0, ?eval\))$'}
          - has: {matches: computed-argument}
      - matches: through-a-shell
        has:
          kind: arguments
          has: {nthChild: 1, not: {any: [{matches: literal}, {matches: built-here-or-before}]}}
  vm:
    matches: call
    all:
      - has: {nthChild: 1, regex: '(^|\.)(createContext|runInNewContext|runInContext)\)?$'}
      - has:
          kind: arguments
          has:
            any:
              - {kind: object, has: {matches: powers, stopBy: end}}
              - kind: identifier
                pattern: $CONTEXT
                inside:
                  stopBy: end
                  has:
                    has:
                      kind: variable_declarator
                      all: [{has: {field: name, pattern: $CONTEXT}}, {has: {field: value, kind: object, has: {matches: powers}}}]
  worker:
    kind: new_expression
    all:
      - has: {field: constructor, regex: '(^|\.)Worker$'}
      - not: {has: {kind: arguments, regex: resourceLimits}}
      - inside: {kind: program, stopBy: end, regex: worker_threads}
  shell:
    kind: call_expression
    any:
      - matches: through-a-shell
      - matches: starts-a-program
        has: {kind: arguments, has: {kind: object, regex: '\bshell["'']?: ?(true|!0|["''])'}}
    has: {kind: arguments, has: {nthChild: 1, matches: built-here-or-before}}
  package-manager:
    matches: starts-a-program
    has:
      kind: arguments
      has:
        nthChild: 1
        regex: '^["''`](np[mx]|pnp[mx]|yarn|bunx?|pip[3x]?|uvx?|conda|brew|apt(-get)?|python3? -m pip)(\.cmd)?["''` ]'
