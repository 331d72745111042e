// Package suite has only tests, of rebuftest.Main. That needs a TestMain of its own.
package suite
