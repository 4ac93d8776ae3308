package card

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const (
	maxQueryTerms = 16
	maxTermLength = 200
)

// Query finds agents by their cards. All its terms must match, in any letter case.
type Query struct {
	words        []string // each is part of a name, a description, a skill or a tag
	skills, tags []string // each is a whole skill id or name, or a whole tag
}

// ParseQuery reads the keys q, skill and tag of a query string, and ignores others.
func ParseQuery(rawQuery string) (Query, error) {
	values, err := url.ParseQuery(rawQuery)
	if err != nil {
		return Query{}, fmt.Errorf("the query string is malformed: %w", err)
	}
	terms := func(texts []string) (folded []string) {
		for _, text := range texts {
			if text = foldTerm(text); text != "" {
				folded = append(folded, text)
			}
		}
		return folded
	}
	q := Query{terms(strings.Fields(strings.Join(values["q"], " "))), terms(values["skill"]), terms(values["tag"])}
	all := slices.Concat(q.words, q.skills, q.tags)
	if len(all) > maxQueryTerms || slices.ContainsFunc(all, func(term string) bool { return len(term) > maxTermLength }) {
		return Query{}, fmt.Errorf("a search has at most %d words, skills and tags, each of at most %d bytes", maxQueryTerms, maxTermLength)
	}
	return q, nil
}

func foldTerm(text string) string {
	return norm.NFC.String(cases.Fold().String(strings.TrimSpace(text)))
}

// Empty reports whether every agent matches.
func (q Query) Empty() bool { return len(q.words)+len(q.skills)+len(q.tags) == 0 }

// index is a card's searchable text, folded.
type index struct {
	text         string
	skills, tags []string
}

func (c *Card) buildIndex() (x index) {
	texts := []string{c.Name, c.Description}
	for _, skill := range c.Skills {
		texts = append(append(texts, skill.ID, skill.Name, skill.Description), skill.Tags...)
		x.skills = append(x.skills, foldTerm(skill.ID), foldTerm(skill.Name))
		for _, tag := range skill.Tags {
			x.tags = append(x.tags, foldTerm(tag))
		}
	}
	x.text = foldTerm(strings.Join(texts, "\n"))
	return x
}

// Matches reports whether the agent called "namespace/name" does. Its card may be nil.
func (q Query) Matches(agent string, c *Card) bool {
	var x index
	if c != nil && !q.Empty() {
		x = c.index()
	}
	return !slices.ContainsFunc(q.words, func(word string) bool { return !strings.Contains(agent, word) && !strings.Contains(x.text, word) }) &&
		!slices.ContainsFunc(q.skills, func(skill string) bool { return !slices.Contains(x.skills, skill) }) &&
		!slices.ContainsFunc(q.tags, func(tag string) bool { return !slices.Contains(x.tags, tag) })
}
