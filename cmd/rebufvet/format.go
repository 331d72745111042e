package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/verdict"
)

// shortenFiles makes the names of the files under dir relative to it.
func shortenFiles(report *verdict.Report, dir string) {
	shorten := func(step *verdict.Step) {
		step.File = strings.TrimPrefix(step.File, dir+string(filepath.Separator))
	}
	var paths [][]verdict.Step
	for _, method := range report.Methods {
		paths = append(paths, method.Path)
		if method.Messages != nil {
			paths = append(paths, method.Messages.Path)
		}
	}
	for _, problems := range [][]verdict.Problem{report.Misuses, report.Unchecked} {
		for i := range problems {
			shorten(&problems[i].Step)
			paths = append(paths, problems[i].Path)
		}
	}
	for _, path := range paths {
		for i := range path {
			shorten(&path[i])
		}
	}
}

const indent = "    "

// format returns a report as text.
func format(report *verdict.Report) string {
	var out strings.Builder
	for _, method := range report.Methods {
		state := "if given to "
		if method.Scoped {
			state = ""
		}
		fmt.Fprintf(&out, "%s: %s (%s%s)%s\n", method.Name, method.Verdict, state, method.Option, side(&method.Judgement))
		formatGrounds(&out, indent, &method.Judgement)
		if whole := method.Messages; whole != nil && differs(whole, &method.Judgement) {
			fmt.Fprintf(&out, "%sunder %s: %s%s\n", indent, whole.Option, whole.Verdict, side(whole))
			more := *whole
			more.Assumed = slices.DeleteFunc(slices.Clone(more.Assumed), func(a string) bool {
				return slices.Contains(method.Assumed, a)
			})
			formatGrounds(&out, indent+indent, &more)
		}
	}
	if len(report.Methods) == 0 && report.Options == nil {
		out.WriteString("No method is scoped. To judge every one that is served or called, add -all.\n")
	}
	for _, problem := range slices.Concat(report.Misuses, report.Unchecked) {
		isShown := func(method verdict.Method) bool {
			return len(problem.Path) > 0 && slices.Equal(method.Path, problem.Path)
		}
		if slices.ContainsFunc(report.Methods, isShown) {
			continue
		}
		fmt.Fprintf(&out, "%s:%d: %s", problem.File, problem.Line, problem.Kind)
		if len(problem.Path) == 0 {
			fmt.Fprintf(&out, ": %s", problem.What)
		}
		out.WriteString("\n")
		formatPath(&out, indent, problem.Path)
	}
	if report.Options != nil {
		formatOptions(&out, report)
	}
	return out.String()
}

func side(j *verdict.Judgement) string {
	if j.AsClient {
		return ", as a client"
	}
	return ""
}

// differs reports whether the judgement of whole messages says anything that the one of payloads does not.
func differs(whole, payloads *verdict.Judgement) bool {
	return whole.Verdict != payloads.Verdict || whole.Verdict == verdict.Safe || !slices.Equal(whole.Suggested, payloads.Suggested)
}

func formatGrounds(out *strings.Builder, prefix string, j *verdict.Judgement) {
	if j.Reason != "" {
		fmt.Fprintf(out, "%s%s\n", prefix, j.Reason)
	}
	formatPath(out, prefix, j.Path)
	for _, assumption := range j.Assumed {
		fmt.Fprintf(out, "%sassumes: %s\n", prefix, assumption)
	}
	if len(j.Suggested) > 0 {
		fmt.Fprintf(out, "%sif you have checked that it is true, this settles it in an -assume file:\n", prefix)
	}
	for _, line := range j.Suggested {
		fmt.Fprintf(out, "%s%s%s\n", prefix, indent, line)
	}
}

func formatPath(out *strings.Builder, prefix string, path []verdict.Step) {
	for _, step := range path {
		fmt.Fprintf(out, "%s%s:%d: %s\n", prefix, step.File, step.Line, step.What)
	}
}

func formatOptions(out *strings.Builder, report *verdict.Report) {
	options := report.Options
	for _, name := range options.LeftOut {
		fmt.Fprintf(
			out,
			"%s is left out below: it is not known to be safe once the methods that it calls are scoped.\n",
			name,
		)
	}
	switch {
	case len(report.Methods) == 0:
		out.WriteString("These packages serve and call no gRPC method.\n")
	case len(options.Scopes)+len(options.MessageScopes) == 0:
		out.WriteString("\nNo method was found safe to scope.\n")
	default:
		out.WriteString("\nThese options are safe. Scope the methods that move the most bytes:\n\n")
		formatOption(out, verdict.WithScopes, options.Scopes)
		formatOption(out, verdict.WithMessageScopes, options.MessageScopes)
	}
}

func formatOption(out *strings.Builder, option string, names []string) {
	if len(names) == 0 {
		return
	}
	fmt.Fprintf(out, "rebuf.%s(\n", option)
	for _, name := range names {
		fmt.Fprintf(out, "\t%q,\n", name)
	}
	out.WriteString("),\n")
}
