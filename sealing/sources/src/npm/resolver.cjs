// Loaded ahead of npm, in the jail. It makes npm resolve for the bundle's CPU, and turns down every dependency
// that is neither in a registry nor in the project, before anything is fetched for it.
'use strict'
const { SEALCASK_CPU, SEALCASK_NPM } = process.env
Object.defineProperty(process, 'arch', { value: SEALCASK_CPU })

const pacote = require(`${SEALCASK_NPM}/node_modules/pacote`)
const readManifest = pacote.manifest
pacote.manifest = async (spec, options) => {
  if (spec.type === 'git' || spec.type === 'remote') {
    process.stderr.write(`\nsealcask-refused ${JSON.stringify([spec.name ?? '', spec.rawSpec])}\n`)
    throw new Error('not in a registry')
  }
  return readManifest(spec, options)
}
