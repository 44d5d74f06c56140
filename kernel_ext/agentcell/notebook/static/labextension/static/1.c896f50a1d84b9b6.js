"use strict";(self.rspackChunkagentcell=self.rspackChunkagentcell||[]).push([[1],{25(e,t,n){var r=n(26),a=n.n(r),o=n(27),i=(n.n(o))()(a());i.push([e.id,`.agentcell-actions {
  display: flex;
  gap: 6px;
  margin-left: calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width) + 1px);
}

.agentcell-actions span {
  align-self: center;
  color: #b87a0a;
  font: 12px var(--jp-ui-font-family);
}

.agentcell-actions button,
.agentcell-dock > div > p button {
  margin-top: 2px;
  padding: 2px 10px;
  border: 1px solid rgb(128 128 128 / 35%);
  border-radius: 6px;
  background: none;
  color: var(--jp-ui-font-color1);
  font: 12px/1.5 var(--jp-ui-font-family);
  cursor: pointer;
}

.agentcell-actions button:hover,
.agentcell-status:hover {
  background: rgb(128 128 128 / 16%);
}

.agentcell-status {
  border: 0;
  background: none;
  color: #b87a0a;
  font: 600 var(--jp-ui-font-size1) var(--jp-ui-font-family);
  cursor: pointer;
}

[data-agentcell="waiting"] .lm-TabBar-tabLabel::before {
  color: #b87a0a;
  content: "● ";
}

.agentcell-dock {
  position: absolute;
  right: 24px;
  bottom: 12px;
  z-index: 10;
  box-sizing: border-box;
  width: min(760px, calc(100% - 48px));
  max-height: 60%;
  padding: 0 12px 8px;
  overflow: auto;
  border-radius: 10px;
  background: var(--jp-layout-color1);
  box-shadow: var(--jp-elevation-z8);
  color: var(--jp-ui-font-color1);
  font: 12px var(--jp-ui-font-family);
}

.agentcell-dock:empty {
  display: none;
}

.agentcell-dock > div > p {
  display: flex;
  align-items: center;
  justify-content: space-between;
  margin: 10px 2px 6px;
}

.agentcell-dock > div > .agentcell-live {
  margin-right: 0;
}

@media (width <= 760px) {
  .agentcell-actions {
    margin-left: var(--jp-cell-collapser-width);
  }
}

@media print {
  .agentcell-actions {
    display: none;
  }
}
`,""]),n.d(t,{},{A:i})},27(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var n="",r=void 0!==t[5];return t[4]&&(n+="@supports (".concat(t[4],") {")),t[2]&&(n+="@media ".concat(t[2]," {")),r&&(n+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),n+=e(t),r&&(n+="}"),t[2]&&(n+="}"),t[4]&&(n+="}"),n}).join("")},t.i=function(e,n,r,a,o){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(r)for(var c=0;c<this.length;c++){var l=this[c][0];null!=l&&(i[l]=!0)}for(var s=0;s<e.length;s++){var p=[].concat(e[s]);r&&i[p[0]]||(void 0!==o&&(void 0===p[5]||(p[1]="@layer".concat(p[5].length>0?" ".concat(p[5]):""," {").concat(p[1],"}")),p[5]=o),n&&(p[2]&&(p[1]="@media ".concat(p[2]," {").concat(p[1],"}")),p[2]=n),a&&(p[4]?(p[1]="@supports (".concat(p[4],") {").concat(p[1],"}"),p[4]=a):p[4]="".concat(a)),t.push(p))}},t}},26(e){e.exports=function(e){return e[1]}},18(e,t,n){n.r(t);var r=n(19),a=n.n(r),o=n(20),i=n.n(o),c=n(21),l=n.n(c),s=n(22),p=n.n(s),u=n(23),d=n.n(u),f=n(24),v=n.n(f),g=n(25),m={};m.styleTagTransform=v(),m.setAttributes=p(),m.insert=l().bind(null,"head"),m.domAPI=i(),m.insertStyleElement=d(),a()(g.A,m);let h=g.A&&g.A.locals?g.A.locals:void 0;n.d(t,{},{default:h})},19(e){var t=[];function n(e){for(var n=-1,r=0;r<t.length;r++)if(t[r].identifier===e){n=r;break}return n}function r(e,r){for(var a={},o=[],i=0;i<e.length;i++){var c=e[i],l=r.base?c[0]+r.base:c[0],s=a[l]||0,p="".concat(l," ").concat(s);a[l]=s+1;var u=n(p),d={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==u)t[u].references++,t[u].updater(d);else{var f=function(e,t){var n=t.domAPI(t);return n.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&n.update(e=t):n.remove()}}(d,r);r.byIndex=i,t.splice(i,0,{identifier:p,updater:f,references:1})}o.push(p)}return o}e.exports=function(e,a){var o=r(e=e||[],a=a||{});return function(e){e=e||[];for(var i=0;i<o.length;i++){var c=n(o[i]);t[c].references--}for(var l=r(e,a),s=0;s<o.length;s++){var p=n(o[s]);0===t[p].references&&(t[p].updater(),t.splice(p,1))}o=l}}},21(e){var t={};e.exports=function(e,n){var r=function(e){if(void 0===t[e]){var n=document.querySelector(e);if(window.HTMLIFrameElement&&n instanceof window.HTMLIFrameElement)try{n=n.contentDocument.head}catch(e){n=null}t[e]=n}return t[e]}(e);if(!r)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");r.appendChild(n)}},23(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},22(e,t,n){e.exports=function(e){var t=n.nc;t&&e.setAttribute("nonce",t)}},20(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(n){var r,a,o;r="",n.supports&&(r+="@supports (".concat(n.supports,") {")),n.media&&(r+="@media ".concat(n.media," {")),(a=void 0!==n.layer)&&(r+="@layer".concat(n.layer.length>0?" ".concat(n.layer):""," {")),r+=n.css,a&&(r+="}"),n.media&&(r+="}"),n.supports&&(r+="}"),(o=n.sourceMap)&&"u">typeof btoa&&(r+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(o))))," */")),e.styleTagTransform(r,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},24(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}}}]);