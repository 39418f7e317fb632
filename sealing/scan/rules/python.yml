# ast-grep's rules for Python, by the kind of finding.
words: [eval, exec, subprocess, system, popen]

utils:
  literal:
    any:
      - {kind: string, not: {has: {kind: interpolation}}}
      - {kind: concatenated_string, not: {has: {kind: interpolation, stopBy: end}}}
  built:
    any:
      - {kind: string, has: {kind: interpolation}}
      - {kind: concatenated_string, has: {kind: interpolation, stopBy: end}}
      - {kind: binary_operator, has: {kind: string, stopBy: end}}
      - {kind: call, has: {field: function, regex: '\.(format|join)$'}}
  built-here-or-before:
    any:
      - matches: built
      - kind: identifier
        pattern: $COMMAND
        inside:
          stopBy: end
          has:
            has: {kind: assignment, all: [{has: {field: left, pattern: $COMMAND}}, {has: {field: right, matches: built}}]}
  starts-a-program:
    kind: call
    has:
      field: function
      regex: '^(os\.(system|popen)|subprocess\.\w+|Popen|check_(call|output)|(asyncio\.)?create_subprocess_(shell|exec))$'

rules:
  eval:
    kind: call
    all:
      - has: {field: function, regex: '^(builtins\.)?(eval|exec)$'}
      - has: {field: arguments, has: {nthChild: {position: 1, ofRule: {not: {kind: comment}}}, not: {matches: literal}}}
  shell:
    matches: starts-a-program
    any:
      - has: {field: function, regex: '(system|popen|getoutput|getstatusoutput|_shell)$'}
      - has: {field: arguments, has: {kind: keyword_argument, regex: '^shell ?= ?True$'}}
    has: {field: arguments, has: {nthChild: 1, matches: built-here-or-before}}
  package-manager:
    matches: starts-a-program
    has:
      field: arguments
      regex: '^\(\s*[\[(]?\s*(f?["''](np[mx]|pnp[mx]|yarn|bunx?|pip[3x]?|uvx?|conda|brew|apt(-get)?)["'' ]|[^()]*-m["'', \n]+pip\b)'
