// Package deploy runs the command lines by which people deploy Apache RocketMQ on
// Goddard's archive and images, and the files in deploy/. It needs Linux, Docker, a JDK,
// Maven and the build tag conformance.
package deploy
