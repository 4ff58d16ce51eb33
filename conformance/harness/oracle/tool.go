package oracle

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// A Tool is a program that the user must have installed.
type Tool string

// The tools that this package runs.
const (
	Go     Tool = "go"
	JVM    Tool = "java"
	Javac  Tool = "javac"
	Maven  Tool = "mvn"
	Python Tool = "python3"
	NodeJS Tool = "node"
	NPM    Tool = "npm"
	Cargo  Tool = "cargo"
)

// Path finds the tool, or says how to get it. JAVA_HOME wins over PATH, as
// it does in RocketMQ's own scripts.
func (t Tool) Path() (string, error) {
	if home := os.Getenv("JAVA_HOME"); home != "" && (t == JVM || t == Javac) {
		if path, err := exec.LookPath(filepath.Join(home, "bin", string(t))); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(string(t)); err == nil {
		return path, nil
	}
	name, how := "a JDK, 17 or later", "`apt-get install default-jdk-headless` or `brew install openjdk@17`"
	switch t {
	case Go:
		name, how = "Go", "the installer at https://go.dev/dl"
	case Python:
		name, how = "Python and pip", "`apt-get install python3-pip`"
	case NodeJS, NPM:
		name, how = "Node.js and npm", "`apt-get install npm` or `brew install node`"
	case Cargo:
		name, how = "Rust", "the installer at https://rustup.rs"
	case Maven:
		name, how = "Maven", "`apt-get install maven` or `brew install maven`"
	}
	return "", fmt.Errorf("%s is not on PATH: install %s, with %s", t, name, how)
}
