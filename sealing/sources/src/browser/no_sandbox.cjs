// Loaded ahead of a server that has a browser. Chromium does not start without its own sandbox unless it is told to,
// and not every driver has a setting for that.
'use strict'

const { prototype } = require('child_process').ChildProcess
const { realpathSync } = require('fs')
const { spawn } = prototype

function isBrowser(file) {
  try {
    return realpathSync(file.includes('/') ? file : `/usr/bin/${file}`) === `${__dirname}/chromium-headless-shell`
  } catch {
    return false
  }
}

prototype.spawn = function (options) {
  if (isBrowser(options.file)) options.args.splice(1, 0, '--no-sandbox')
  return spawn.call(this, options)
}
