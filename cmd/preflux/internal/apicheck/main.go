// Apicheck fails if a program that was written against a release's Go packages would no longer
// compile. It compares the module in the current folder with the one in the folder that it is given.
//
// It calls apidiff's library, since apidiff's command cannot save a whole module's API with our
// version of x/tools, and type-checks every dependency from source for each single package.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: apicheck FOLDER-OF-THE-RELEASE")
		os.Exit(2)
	}
	if err := check(os.Args[1], "."); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("The exported Go API is compatible with the release's.")
}

func check(releaseDir, currentDir string) error {
	release, err := load(releaseDir)
	if err != nil {
		return err
	}
	current, err := load(currentDir)
	if err != nil {
		return err
	}
	var broken strings.Builder
	if err := apidiff.ModuleChanges(release, current).TextIncompatible(&broken, false); err != nil {
		return err
	}
	if broken.Len() > 0 {
		return errors.New("these changes break programs that use the release's Go API:\n" + broken.String())
	}
	return nil
}

// load returns the packages that another module can import, from the compiler's export data.
func load(dir string) (*apidiff.Module, error) {
	all, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedFiles}, "./...")
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, p := range all {
		if p.Name != "main" && len(p.GoFiles) > 0 && !strings.Contains(p.PkgPath+"/", "/internal/") {
			paths = append(paths, p.PkgPath)
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no package to import", dir)
	}
	public, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}, paths...)
	if err != nil {
		return nil, err
	}
	module := &apidiff.Module{}
	for _, p := range public {
		if len(p.Errors) > 0 {
			return nil, fmt.Errorf("loading %s in %s: %w", p.PkgPath, dir, p.Errors[0])
		}
		module.Path, module.Packages = p.Module.Path, append(module.Packages, p.Types)
	}
	return module, nil
}
