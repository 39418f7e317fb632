// Loaded ahead of npm, in the jail. It makes npm resolve for the bundle's CPU, and turns down every dependency
// that is neither in a registry nor in the project, before anything is fetched for it.
'use strict'
const { SEALCASK_CPU, SEALCASK_EXEMPT, SEALCASK_NPM } = process.env
Object.defineProperty(process, 'arch', { value: SEALCASK_CPU })

// Only recent releases of npm know `min-release-age-exclude`.
const exempt = JSON.parse(SEALCASK_EXEMPT)
const isExempt = (name) => exempt.patterns.some((pattern) => {
  const { Minimatch } = require(`${SEALCASK_NPM}/node_modules/minimatch`)
  return new Minimatch(pattern, { nonegate: true, nocomment: true, noext: true }).match(name ?? '')
})

const pacote = require(`${SEALCASK_NPM}/node_modules/pacote`)
const readManifest = pacote.manifest
pacote.manifest = async (spec, options) => {
  if (spec.type === 'git' || spec.type === 'remote') {
    process.stderr.write(`\nsealcask-refused ${JSON.stringify([spec.name ?? '', spec.rawSpec])}\n`)
    throw new Error('not in a registry')
  }
  // Under an alias, it is the package that counts and not the name that it is given.
  const before = isExempt((spec.subSpec ?? spec).name) ? exempt.before && new Date(exempt.before) : options?.before
  return readManifest(spec, { ...options, before })
}
