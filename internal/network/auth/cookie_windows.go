package auth

import "io/fs"

const envHome = "USERPROFILE"

// checkPrivate has no mode to check. The file inherits the access list of the
// user's profile, which admits only that user and the administrators.
func checkPrivate(string, fs.FileInfo) error { return nil }
